"""Arguments whose meaning is plain, and which MindSpore 2.10 refuses all the same.

A labkit program may write `momentum=0` or `kernel_size=[3, 3]`. A served program gets MindSpore's
error for them, so that what runs here also runs there. Older releases let more pass, so the classic
profile does too.
"""

from labkit.runtime import checks
from labkit.runtime.settings import is_classic, is_served


def is_strict() -> bool:
    return is_served() and not is_classic()


def insist(
    holds: bool, owner: str, name: str, expected: str, value: object, error: type[Exception]
) -> None:
    """Raise the error in a strict program, unless the condition holds."""
    if not holds and is_strict():
        raise error(checks.complaint(owner, name, f"{expected}, as in MindSpore", value))


def floats(owner: str, **arguments: object) -> None:
    """Insist that no argument is an int."""
    for name, value in arguments.items():
        insist(not checks.is_int(value), owner, name, "a float", value, TypeError)
