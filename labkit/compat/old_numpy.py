"""Names that NumPy has dropped since classic programs were written. Each is a plain alias."""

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
_restored: list[str] = []


def restore() -> None:
    for name, value in _ALIASES.items():
        if name not in vars(np):
            setattr(np, name, value)
            _restored.append(name)


def withdraw() -> None:
    while _restored:
        vars(np).pop(_restored.pop(), None)
