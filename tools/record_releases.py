"""Write labkit/compat/releases.json: the names that tell MindSpore's releases apart.

    python -m tools.record_releases PYTHON_WITH_2.0 PYTHON_WITH_2.10

Each interpreter runs this file to describe its release, so the file keeps to Python 3.9.
"""

import contextlib
import importlib
import inspect
import json
import pkgutil
import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
_DEPRECATED = re.compile(r"\b(is|are|been|be) deprecated", re.IGNORECASE)


def find(path):
    """Return a module, also one that is only an attribute, as `mindspore.ops.P` is; or None."""
    with contextlib.suppress(ImportError):
        return importlib.import_module(path)
    parent, _, last = path.rpartition(".")
    return getattr(find(parent), last, None)


def keywords_of(value):
    """Return the keywords that a call may use, or None if that cannot be told."""
    try:
        parameters = inspect.signature(value.__init__ if inspect.isclass(value) else value)
    except (TypeError, ValueError):
        return None
    found = parameters.parameters.values()
    is_open = any(each.kind in (each.VAR_KEYWORD, each.VAR_POSITIONAL) for each in found)
    return None if is_open else [each.name for each in found if each.name != "self"]


def is_deprecated(name, value):
    """Tell whether the opening of its docstring says so of the thing itself."""
    opening = re.split(r"\n\s*(?:Args|Inputs|Returns):", getattr(value, "__doc__", None) or "")[0]
    subject = rf"(\b{name}\b\W*|this (api|interface|operator|function|class) )(\w+ )?"
    return bool(re.search(subject + _DEPRECATED.pattern, opening, re.IGNORECASE))


def describe(served):
    """Return, by dotted name, the keywords of all that exists; and the deprecated names."""
    top = importlib.import_module("mindspore")
    modules = [each.name for each in pkgutil.iter_modules(top.__path__) if each.name[0] != "_"]
    found, deprecated = {f"mindspore.{name}": None for name in modules}, []
    for path, names in served.items():
        if (module := find(path)) is not None:
            found[path] = None
            for name in (name for name in names if hasattr(module, name)):
                value = getattr(module, name)
                found[f"{path}.{name}"] = keywords_of(value)
                if callable(value) and is_deprecated(name, value):
                    deprecated.append(f"{path}.{name}")
    return found, deprecated


def described_by(python, served):
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "names.json")
        file.write_text(json.dumps(served))
        subprocess.run([python, __file__, "--describe", file], check=True)
        return json.loads(file.read_text())


def lacking(release, other):
    """Return the names and keywords of `other` that a release lacks, outermost only."""
    from labkit.compat.evidence import short_form

    names = {name for name in other.keys() - release.keys() if name.rpartition(".")[0] in release}
    for name in release.keys() & other.keys():
        if release[name] is not None:
            names |= {f"{name}({each}=)" for each in other[name] or () if each not in release[name]}
    return {name for name in names if "=" not in name or short_form(name) not in names - {name}}


def used_in_public_programs():
    text = (ROOT / "tests/compat/imports.txt").read_text()
    entries = re.findall(r"^(mindspore[\w.]*):(.*(?:\n .*)*)", text, re.MULTILINE)
    names = {f"{path}.{name}" for path, names in entries for name in names.split()}
    return dict.fromkeys(name for name in names if not name.endswith("__"))


def by_module(names):
    grouped = {}
    for module, _, last in sorted(name.rpartition(".") for name in names):
        grouped.setdefault(module, []).append(last)
    return {module: " ".join(names) for module, names in grouped.items()}


def main(old_python, new_python):
    from labkit.compat.paths import AREAS

    served = {path: sorted(area.names()) for path, area in AREAS.items() if "mindspore" in path}
    old, deprecated = described_by(old_python, served)
    new, still_deprecated = described_by(new_python, served)
    removed = lacking(new, dict.fromkeys(served) | used_in_public_programs() | old)
    table = {
        "2.10 lacks": by_module(removed),
        "2.0 lacks": by_module(lacking(old, new)),
        "2.0 deprecates": by_module(set(deprecated) & set(still_deprecated)),
    }
    (ROOT / "labkit/compat/releases.json").write_text(json.dumps(table, indent=1) + "\n")


if __name__ == "__main__":
    if sys.argv[1] == "--describe":
        given = Path(sys.argv[2])
        given.write_text(json.dumps(describe(json.loads(given.read_text()))))
    else:
        main(*sys.argv[1:])
