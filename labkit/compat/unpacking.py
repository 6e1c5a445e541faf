"""In graph mode, `a, b = f(x)` takes the first two of a longer tuple, as MindSpore's compiler does.

Python would raise, so the methods of a cell that is made in that mode are compiled once more, as
`a, b, *_ = f(x)`. A method whose source is lost or has changed stays as it is.
"""

import ast
import functools
import linecache
import opcode
import warnings
import weakref
from collections.abc import Iterator
from types import CodeType, FunctionType

_UNPACK = opcode.opmap["UNPACK_SEQUENCE"]
_seen: weakref.WeakSet[type] = weakref.WeakSet()


def allow_spare_results(cell_type: type) -> None:
    """Recompile the methods that unpack, in a class of the user's and in its bases."""
    for kind in cell_type.__mro__:
        if kind in _seen or kind.__module__.partition(".")[0] in ("labkit", "torch"):
            continue
        _seen.add(kind)
        for name, method in vars(kind).items():
            if name != "__init__" and isinstance(method, FunctionType):
                code = method.__code__
                if _UNPACK in code.co_code[::2]:
                    source = "".join(linecache.getlines(code.co_filename))
                    method.__code__ = _lenient_forms(source, code.co_filename).get(code, code)


@functools.lru_cache(maxsize=8)
def _lenient_forms(source: str, path: str) -> dict[CodeType, CodeType]:
    """Compiling the whole file keeps closures, private names and line numbers as they were."""
    with warnings.catch_warnings(action="ignore"):
        try:
            tree = ast.parse(source)
            strict = compile(tree, path, "exec", dont_inherit=True)
        except SyntaxError:
            return {}
        for node in ast.walk(tree):
            match node:
                case ast.Assign([ast.Tuple(targets)], ast.Call()):
                    if not any(isinstance(target, ast.Starred) for target in targets):
                        targets.append(ast.Starred(ast.Name("_spare_", ast.Store()), ast.Store()))
        lenient = compile(ast.fix_missing_locations(tree), path, "exec", dont_inherit=True)
    return dict(zip(_nested(strict), _nested(lenient), strict=True))


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)
