"""Names that NumPy and Python have dropped since many programs were written: plain aliases."""

import collections
import collections.abc
from types import ModuleType

import numpy as np

_ALIASES = {
    "int": int,
    "float": float,
    "complex": complex,
    "object": object,
    "str": str,
    "unicode": str,
    "bool": bool,
    "bool8": np.bool_,
    "float_": np.float64,
    "complex_": np.complex128,
    "string_": np.bytes_,
    "unicode_": np.str_,
    "Inf": np.inf,
    "infty": np.inf,
    "NINF": -np.inf,
    "NaN": np.nan,
    "product": np.prod,
    "alltrue": np.all,
    "sometrue": np.any,
    "round_": np.round,
    "row_stack": np.vstack,
    "mat": np.asmatrix,
}
# Spellings of types, as in `astype("Float32")`.
_TYPE_NAMES = {
    f"{kind}{bits}": np.dtype(f"{kind.lower()}{bits}").type
    for kind in ("Int", "UInt", "Float")
    for bits in (8, 16, 32, 64)
    if (kind, bits) != ("Float", 8)
} | {"Bool": np.bool_}
_ABSTRACT_TYPES = {name: getattr(collections.abc, name) for name in collections.abc.__all__}
_restored: list[tuple[ModuleType, str]] = []


def restore() -> None:
    np.sctypeDict.update(_TYPE_NAMES)
    for module, aliases in ((np, _ALIASES), (collections, _ABSTRACT_TYPES)):
        for name in aliases.keys() - vars(module).keys():
            setattr(module, name, aliases[name])
            _restored.append((module, name))


def withdraw() -> None:
    for name in _TYPE_NAMES:
        np.sctypeDict.pop(name, None)
    while _restored:
        module, name = _restored.pop()
        vars(module).pop(name, None)
