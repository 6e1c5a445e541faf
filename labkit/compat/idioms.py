"""Calls, mostly of a tensor's methods, that make sense in one profile only.

The old meanings are NumPy's and the new ones torch's, and source does not say whose array `x` is.
So what either library would take counts only within a `construct`.
"""

import ast
from collections.abc import Iterator


def idioms_in(tree: ast.Module) -> Iterator[tuple[bool, str, int]]:
    """Yield whether each has the old meaning, its text, and its line."""
    edges = [(each, node) for node in ast.walk(tree) for each in ast.iter_child_nodes(node)]
    functions = (node for node, _ in edges if isinstance(node, ast.FunctionDef))
    in_cells = {node for each in functions if each.name == "construct" for node in ast.walk(each)}
    has_torch = any(_imports_torch(node) for node, _ in edges)
    pairs = {
        node.id
        for node, parent in edges
        if isinstance(node, ast.Name) and node in in_cells and _takes_a_pair(parent)
    }
    for call, parent in edges:
        if _unpacks_a_load(call, parent):
            yield False, "the pair from load_param_into_net", getattr(call, "lineno", 0)
        if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute)):
            continue
        if call in in_cells:
            is_old = _within_a_cell(call.func.attr, call, parent, pairs)
        else:
            is_old = None if has_torch else _elsewhere(call.func.attr, call, parent)
        if is_old is not None:
            arguments = ", ".join(map(ast.unparse, call.args))
            yield is_old, f".{call.func.attr}({arguments})", call.lineno


def _within_a_cell(method: str, call: ast.Call, parent: ast.AST, pairs: set[str]) -> bool | None:
    if _is_extreme(method, call):
        match parent:
            case ast.Assign([ast.Name(name)]) if name in pairs:
                return None
        return not _takes_a_pair(parent)
    if method == "repeat" and _numbers(call)[1:] in ([0], [-1]):
        return True
    return _elsewhere(method, call, parent)


def _elsewhere(method: str, call: ast.Call, parent: ast.AST) -> bool | None:
    if method == "transpose" and _numbers(call) in ([0, 1], [-2, -1]):
        return False
    is_unpacked = isinstance(parent, ast.Assign) and _takes_a_pair(parent)
    # But `width, height = points.max(0)` is usual NumPy.
    return False if is_unpacked and _is_extreme(method, call) and _numbers(call)[0] else None


def _unpacks_a_load(call: ast.AST, parent: ast.AST) -> bool:
    """The classic profile returns one list."""
    is_unpacked = isinstance(parent, ast.Assign) and _takes_a_pair(parent)
    name = ast.unparse(call.func) if is_unpacked and isinstance(call, ast.Call) else ""
    return name.rpartition(".")[2] == "load_param_into_net"


def _is_extreme(method: str, call: ast.Call) -> bool:
    """With a keyword, it means the same in both profiles."""
    is_bare = method in ("max", "min") and call.args and not call.keywords
    return bool(is_bare) and None not in _numbers(call)


def _takes_a_pair(parent: ast.AST) -> bool:
    match parent:
        case ast.Assign([ast.Tuple([_, _])]) | ast.Subscript(slice=ast.Constant(0 | 1)):
            return True
    return False


def _numbers(call: ast.Call) -> list[int | None]:
    return [_whole_number(each) for each in call.args]


def _whole_number(node: ast.expr) -> int | None:
    match node:
        case ast.Constant(int(number)):
            return number
        case ast.UnaryOp(ast.USub(), ast.Constant(int(number))):
            return -number
    return None


def _imports_torch(node: ast.AST) -> bool:
    return isinstance(node, ast.Import) and any(a.name.split(".")[0] == "torch" for a in node.names)
