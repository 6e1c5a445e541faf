"""MindSpore's private argument checks, which programs use in their own layers and optimizers."""

import enum
import functools
import math
import operator
import re
from collections.abc import Callable
from typing import Any, TypeVar

from labkit.runtime import checks

T = TypeVar("T")

__all__ = ["Rel", "Validator", "check_bool", "check_int_positive", "triple", "twice"]


class Rel(enum.Enum):
    """How a value must stand to a limit, or to a range. The value is the wording."""

    EQ = "equal to {}"
    NE = "other than {}"
    LT = "below {}"
    LE = "at most {}"
    GT = "above {}"
    GE = "at least {}"
    IN = "in {}"
    NOT_IN = "outside {}"
    INC_NEITHER = "within ({}, {})"
    INC_LEFT = "within [{}, {})"
    INC_RIGHT = "within ({}, {}]"
    INC_BOTH = "within [{}, {}]"


_HOLDS: dict[Rel, Callable[..., bool]] = {
    Rel.EQ: operator.eq,
    Rel.NE: operator.ne,
    Rel.LT: operator.lt,
    Rel.LE: operator.le,
    Rel.GT: operator.gt,
    Rel.GE: operator.ge,
    Rel.IN: lambda value, choices: value in choices,
    Rel.NOT_IN: lambda value, choices: value not in choices,
    Rel.INC_NEITHER: lambda value, low, high: low < value < high,
    Rel.INC_LEFT: lambda value, low, high: low <= value < high,
    Rel.INC_RIGHT: lambda value, low, high: low < value <= high,
    Rel.INC_BOTH: lambda value, low, high: low <= value <= high,
}


def _complaint(owner: str | None, name: str | None, expected: str, value: Any) -> str:
    return checks.complaint(owner or "Bad argument", name or "value", expected, value)


def _of_type(name: str | None, value: T, kinds: Any, owner: str | None = None) -> T:
    kinds = tuple(kinds) if isinstance(kinds, tuple | list) else (kinds,)
    if not isinstance(value, kinds) or (isinstance(value, bool) and bool not in kinds):
        raise TypeError(_complaint(owner, name, " or ".join(k.__name__ for k in kinds), value))
    return value


def _related(kinds: Any, value: T, limits: tuple[Any, ...], rel: Rel, name: Any, owner: Any) -> T:
    _of_type(name, value, kinds, owner)
    if (isinstance(value, float) and not math.isfinite(value)) or not _HOLDS[rel](value, *limits):
        raise ValueError(_complaint(owner, name, rel.value.format(*limits), value))
    return value


def _against_zero(kinds: Any, rel: Rel) -> Any:
    def check(arg_value: T, arg_name: str | None = None, prim_name: str | None = None) -> T:
        return _related(kinds, arg_value, (0,), rel, arg_name, prim_name)

    return staticmethod(check)


def _against_a_limit(kinds: Any) -> Any:
    def check(arg_value: T, value: Any, rel: Rel, arg_name: Any = None, prim_name: Any = None) -> T:
        return _related(kinds, arg_value, (value,), rel, arg_name, prim_name)

    return staticmethod(check)


def _against_a_range(kinds: Any) -> Any:
    def check(
        arg_value: T,
        lower_limit: Any,
        upper_limit: Any,
        rel: Rel,
        arg_name: Any = None,
        prim_name: Any = None,
    ) -> T:
        return _related(kinds, arg_value, (lower_limit, upper_limit), rel, arg_name, prim_name)

    return staticmethod(check)


class Validator:
    """Each check returns its value, or raises TypeError or ValueError."""

    check_positive_int = _against_zero(int, Rel.GT)
    check_negative_int = _against_zero(int, Rel.LT)
    check_non_positive_int = _against_zero(int, Rel.LE)
    check_non_negative_int = _against_zero(int, Rel.GE)
    check_positive_float = _against_zero(float, Rel.GT)
    check_negative_float = _against_zero(float, Rel.LT)
    check_non_positive_float = _against_zero(float, Rel.LE)
    check_non_negative_float = _against_zero(float, Rel.GE)
    check_int = _against_a_limit(int)
    check_float = _against_a_limit(float)
    check_int_range = _against_a_range(int)
    check_float_range = _against_a_range(float)

    @staticmethod
    def check(
        arg_name: str,
        arg_value: T,
        value_name: str,
        value: Any,
        rel: Rel = Rel.EQ,
        prim_name: Any = None,
        excp_cls: type[Exception] = ValueError,
    ) -> T:
        if not _HOLDS[rel](arg_value, value):
            expected = rel.value.format(f"{value_name} {value}".strip())
            raise excp_cls(_complaint(prim_name, arg_name, expected, arg_value))
        return arg_value

    @staticmethod
    def check_number(arg_name: str, arg_value: T, value: Any, rel: Rel, prim_name: Any = None) -> T:
        return Validator.check(arg_name, arg_value, "", value, rel, prim_name)

    @staticmethod
    def check_integer(
        arg_name: str, arg_value: T, value: int, rel: Rel, prim_name: Any = None
    ) -> T:
        return _related(int, arg_value, (value,), rel, arg_name, prim_name)

    @staticmethod
    def check_number_range(
        arg_name: str,
        arg_value: T,
        lower_limit: Any,
        upper_limit: Any,
        rel: Rel,
        prim_name: Any = None,
    ) -> T:
        return _related(
            (int, float), arg_value, (lower_limit, upper_limit), rel, arg_name, prim_name
        )

    @staticmethod
    def check_equal_int(arg_value: T, value: int, arg_name: Any = None, prim_name: Any = None) -> T:
        return _related(int, arg_value, (value,), Rel.EQ, arg_name, prim_name)

    @staticmethod
    def check_value_type(arg_name: str, arg_value: T, valid_types: Any, prim_name: Any = None) -> T:
        return _of_type(arg_name, arg_value, valid_types, prim_name)

    @staticmethod
    def check_isinstance(arg_name: str, arg_value: T, classes: Any) -> T:
        if not isinstance(arg_value, classes):
            raise ValueError(_complaint(None, arg_name, f"an instance of {classes}", arg_value))
        return arg_value

    @staticmethod
    def check_is_int(arg_value: T, arg_name: Any = None, prim_name: Any = None) -> T:
        return _of_type(arg_name, arg_value, int, prim_name)

    @staticmethod
    def check_is_float(arg_value: T, arg_name: Any = None, prim_name: Any = None) -> T:
        return _related(float, arg_value, (math.inf,), Rel.LT, arg_name, prim_name)

    @staticmethod
    def check_bool(arg_value: T, arg_name: Any = None, prim_name: Any = None) -> T:
        return _of_type(arg_name, arg_value, bool, prim_name)

    @staticmethod
    def check_string(
        arg_value: str, valid_values: Any, arg_name: Any = None, prim_name: Any = None
    ) -> str:
        return checks.one_of(
            prim_name or "Bad argument", arg_name or "value", arg_value, valid_values
        )

    @staticmethod
    def check_str_by_regular(
        target: str, reg: str | None = None, flag: int = re.ASCII, prim_name: Any = None
    ) -> bool:
        if not re.match(pattern := reg or r"^\w+[\w.-]*$", target, flag):
            raise ValueError(_complaint(prim_name, None, f"a match of {pattern}", target))
        return True

    @staticmethod
    def check_type_name(arg_name: str, arg_type: T, valid_types: Any, prim_name: Any = None) -> T:
        if arg_type not in (
            valid_types if isinstance(valid_types, tuple | list) else [valid_types]
        ):
            raise TypeError(
                f"{prim_name}: '{arg_name}' must be of {valid_types}, but is {arg_type}."
            )
        return arg_type


check_bool, check_int_positive = Validator.check_bool, Validator.check_positive_int
twice = functools.partial(checks.int_tuple, "Bad argument", "value", length=2, minimum=1)
triple = functools.partial(checks.int_tuple, "Bad argument", "value", length=3, minimum=1)
