"""Write docs/reference/ from the public names' signatures and docstrings."""

import functools
import importlib
import inspect
import re
import textwrap
from collections.abc import Iterator
from pathlib import Path

FOLDER = Path(__file__).parents[1] / "docs" / "reference"
# A name that several of them export is described in the first.
MODULES = [
    f"labkit{path}"
    for path in (
        *("", ".nn", ".train", ".widgets", ".analysis", ".privacy", ".dataset", ".dataset.vision"),
        *(".runs", ".diagnostics"),
        *(".dataset.transforms", ".dataset.text", ".dataset.config", ".mindrecord", ".ops"),
        *(".numpy", ".amp", ".common.initializer", ".context", ".dtype", ".log", ".communication"),
        *(".models", ".quant", ".hapi", ".compat"),
    )
]
_CALLS = ("construct", "compute")  # What calling a cell, or an operator, runs.
_NOTICE = "<!-- Written from the docstrings by `make reference`. -->"


def public_names(module_name: str) -> dict[str, object]:
    module = importlib.import_module(module_name)
    found = {name: getattr(module, name) for name in sorted(module.__all__, key=str.casefold)}
    return {name: each for name, each in found.items() if not inspect.ismodule(each)}


def is_described(value: object) -> bool:
    """Constants, such as dtypes, are only listed."""
    return inspect.isclass(value) or inspect.isroutine(value)


def own_docstring(value: object) -> str:
    """Leave out what a class inherits, or a dataclass makes up."""
    text = inspect.cleandoc(value.__doc__ or "")
    return "" if text.startswith(f"{getattr(value, '__name__', '')}(") else text


def signature(value: object) -> str:
    """Without annotations, many of which name labkit's inner types."""
    try:
        parameters = inspect.signature(value).parameters.values()
    except ValueError:  # An exception, or another class over a built-in one.
        return ""
    bare = [p.replace(annotation=p.empty) for p in parameters if p.name not in ("self", "cls")]
    shown = str(inspect.Signature(bare))
    return re.sub(r"<(?:function|class) '?([\w.]+)[^>]*>", r"\1", shown)


def markdown(docstring: str) -> str:
    return "\n\n".join(map(_paragraph, docstring.split("\n\n")))


def _paragraph(text: str) -> str:
    heading, _, body = text.partition("\n")
    if text.startswith(">>>"):
        return f"```python\n{text}\n```"
    if text.startswith(" "):
        return f"```text\n{textwrap.dedent(text)}\n```"
    if heading in ("Args:", "Attributes:"):
        items = re.sub(r"(?m)^(\S[^:\n]*):", r"- `\1`:", textwrap.dedent(body))
        return _escaped(re.sub(r"\n +", " ", items))
    return _escaped(text)


def _escaped(text: str) -> str:
    """Keep formulas from being read as emphasis, tags or TeX."""
    return re.sub(r"`[^`]*`|([*<$~])", lambda m: f"\\{m[1]}" if m[1] else m[0], text)


def _members(kind: type, public: set[int]) -> Iterator[str]:
    """Its own, and those of its bases that have no entry. A bare override says nothing new."""
    covered = {b for base in kind.__mro__[1:] if id(base) in public for b in base.__mro__}
    seen = set(_CALLS)
    for owner in kind.__mro__:
        if owner in covered or not owner.__module__.startswith("labkit"):
            continue
        for name, member in vars(owner).items():
            if name.startswith("_") or name in seen:
                continue
            seen.add(name)
            if inspect.isfunction(member) or isinstance(member, staticmethod | classmethod):
                member = getattr(kind, name)
                shown = f"`{name}{signature(member)}`"
            elif isinstance(member, property | functools.cached_property):
                shown = f"`{name}`"
            else:
                continue
            if text := textwrap.indent(markdown(own_docstring(member)), "  ").strip():
                yield f"- {shown}: {text}"
            elif not any(hasattr(base, name) for base in covered):
                yield f"- {shown}"


def _entry(name: str, value: object, public: set[int]) -> str:
    heading, members = f"`{name}{signature(value)}`", ""
    if inspect.isclass(value):
        call = next((getattr(value, each) for each in _CALLS if hasattr(value, each)), None)
        if call is not None and (shown := signature(call)) != "(*args, **kwargs)":
            heading += f", called with `{shown}`"
        elif base := next((each for each in value.__mro__[1:] if id(each) in public), None):
            heading += f", a kind of `{base.__name__}`"
        members = "\n".join(_members(value, public))
    return "\n\n".join(
        filter(None, [f"## {name}", heading, markdown(own_docstring(value)), members])
    )


def pages() -> dict[str, str]:
    """Return each file's text, by its name."""
    names = {module: public_names(module) for module in MODULES}
    public = {id(each) for values in names.values() for each in values.values()}
    homes: dict[int, str] = {}
    written, rows = {}, []
    for module, values in names.items():
        entries, constants, aliases = [], [], []
        # A thing is described under its own name, and not under an alias.
        for name, value in sorted(values.items(), key=lambda pair: pair[0] != _name_of(pair[1])):
            if not is_described(value):
                constants.append(f"`{name}`")
            elif id(value) in homes:
                aliases.append(f"[{name}]({homes[id(value)]})")
            else:
                homes[id(value)] = f"{module}.md#{name.lower()}"
                entries.append((name.casefold(), _entry(name, value, public)))
        about = markdown(inspect.getdoc(importlib.import_module(module)))
        parts = [f"# {module}", _NOTICE, about]
        for title, listed in {
            "Objects and constants": constants,
            "Described elsewhere": aliases,
        }.items():
            parts += [f"{title}: {', '.join(listed)}."] if listed else []
        written[f"{module}.md"] = "\n\n".join(parts + [text for _, text in sorted(entries)]) + "\n"
        rows.append(f"| [{module}]({module}.md) | {about.partition(chr(10))[0]} |")
    index = ["# API reference", "", _NOTICE, "", "| Module | |", "|---|---|", *rows, ""]
    return written | {"README.md": "\n".join(index)}


def _name_of(value: object) -> str:
    return getattr(value, "__name__", "")


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for stale in FOLDER.glob("*.md"):
        stale.unlink()
    for file_name, page in pages().items():
        (FOLDER / file_name).write_text(page, "utf-8")
