"""Finding the MindSpore names that source code uses, through its imports and their aliases."""

import ast
import dataclasses
import inspect
from typing import Any

from labkit.compat.area import LeftOut
from labkit.compat.facade import lack
from labkit.compat.paths import AREAS, ROOTS
from labkit.runtime import checks, parallel
from labkit.runtime.settings import SETTING_NAMES, set_context

_SCOPES = (ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda)
_CATCHING_IMPORTS = {"ImportError", "ModuleNotFoundError", "Exception", "BaseException"}
_KEYS: dict[Any, tuple[str, ...]] = {
    set_context: SETTING_NAMES,
    parallel.set_auto_parallel_context: (*parallel.declared.defaults, *parallel.OLD_NAMES),
}


@dataclasses.dataclass(frozen=True, order=True)
class Use:
    """`name` is in full, as `mindspore.nn.Dense`; a call adds `()`, and a keyword `(has_bias=)`."""

    line: int
    name: str
    complaint: str = ""  # If labkit lacks it.
    is_for_some_releases: bool = False  # The program has another way for the others.


@dataclasses.dataclass(frozen=True)
class _Known:
    """What an expression stands for: a module, whose `value` is None, or something in one."""

    name: str
    value: Any = None


class NameReader(ast.NodeVisitor):
    """Reads a script, or one cell after another."""

    def __init__(self) -> None:
        self._names: dict[str, _Known | None] = {}
        self._found: set[Use] = set()
        self._functions: list[ast.AST] = []
        self.has_imports = False  # Of MindSpore.

    def read(self, tree: ast.Module) -> list[Use]:
        self._found = set()
        self._read_scope(tree)
        return sorted(self._found)

    def _read_scope(self, node: ast.AST) -> None:
        """Functions are read last, since they see what is imported below them."""
        outer, self._functions = self._functions, []
        self.generic_visit(node)
        functions, names = self._functions, self._names
        for function in functions:
            self._names = dict(names)
            self._read_scope(function)
        self._functions, self._names = outer, names

    def visit(self, node: ast.AST) -> None:
        if isinstance(node, (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)):
            self._names[node.name] = None
        if isinstance(node, _SCOPES):
            self._functions.append(node)
        else:
            super().visit(node)

    def visit_arg(self, node: ast.arg) -> None:
        self.generic_visit(node)
        self._names[node.arg] = None

    def visit_ClassDef(self, node: ast.ClassDef) -> None:
        names = dict(self._names)  # What a class's body binds, its methods do not see.
        self.generic_visit(node)
        self._names = names

    def _visit_comprehension(self, node: Any) -> None:
        names = dict(self._names)
        for each in node.generators:
            for part in (each.iter, each.target, *each.ifs):
                self.visit(part)
        for part in ast.iter_child_nodes(node):
            if part not in node.generators:
                self.visit(part)
        self._names = names

    visit_ListComp = visit_SetComp = visit_DictComp = visit_GeneratorExp = _visit_comprehension

    def visit_Try(self, node: ast.Try) -> None:
        """An import that the program is ready to do without is no finding."""
        is_optional = any(map(_survives_a_failed_import, node.handlers))
        for part in ast.iter_child_nodes(node):
            found = self._found
            if is_optional and part in node.body and isinstance(part, ast.Import | ast.ImportFrom):
                self._found = set()
            if is_optional and part in node.handlers:
                self._visit_alternative(part)
            else:
                self.visit(part)
            self._found = found

    def _visit_choice(self, node: ast.If | ast.IfExp) -> None:
        if any(map(self._asks_for_the_release, ast.walk(node.test))):
            self._visit_alternative(node)
        else:
            self.generic_visit(node)

    visit_If = visit_IfExp = _visit_choice

    def _visit_alternative(self, node: ast.AST) -> None:
        found, self._found = self._found, set()
        self.generic_visit(node)
        found.update(dataclasses.replace(each, is_for_some_releases=True) for each in self._found)
        self._found = found

    def _asks_for_the_release(self, node: ast.AST) -> bool:
        """Tell `hasattr(ops, ...)` and `mindspore.__version__`."""
        if isinstance(node, ast.Call) and getattr(node.func, "id", None) == "hasattr":
            return any(self._resolve(each) is not None for each in node.args[:1])
        if isinstance(node, ast.Attribute) and node.attr == "__version__":
            return self._resolve(node.value) is not None
        return False

    def visit_Import(self, node: ast.Import) -> None:
        for alias in node.names:
            module, first = self._module(alias.name, alias.lineno), alias.name.partition(".")[0]
            self._names[alias.asname or first] = module if alias.asname else self._module(first, 0)

    def visit_ImportFrom(self, node: ast.ImportFrom) -> None:
        module = None if node.level else self._module(node.module or "", node.lineno)
        for alias in node.names:
            if alias.name == "*" and module is not None:
                area = AREAS[module.name]
                for name in area.names() - area.left_out.keys():
                    self._names[name] = _Known(f"{module.name}.{name}", area.get(name))
            else:
                self._names[alias.asname or alias.name] = self._member(
                    module, alias.name, alias.lineno
                )

    def visit_Assign(self, node: ast.Assign) -> None:
        known = self._resolve(node.value)
        for target in node.targets:
            self.visit(target)
            if isinstance(target, ast.Name):
                self._names[target.id] = known

    def visit_Name(self, node: ast.Name) -> None:
        if isinstance(node.ctx, ast.Store):
            self._names[node.id] = None

    def visit_Attribute(self, node: ast.Attribute) -> None:
        self._resolve(node if isinstance(node.ctx, ast.Load) else node.value)

    def visit_Call(self, node: ast.Call) -> None:
        called = self._resolve(node.func)
        for each in (*node.args, *node.keywords):
            self.visit(each)
        if called is None:
            return
        self._found.add(Use(node.lineno, f"{called.name}()"))
        accepted = _keywords_of(called.value) if node.keywords else None
        for keyword in node.keywords:
            name, complaint = f"{called.name}({keyword.arg}=)", ""
            if keyword.arg is None:
                continue
            if accepted is not None and keyword.arg not in accepted:
                complaint = f"labkit lacks {name}.{checks.suggestion(keyword.arg, accepted)}"
            self._found.add(Use(keyword.lineno, name, complaint))

    def _resolve(self, node: ast.expr) -> _Known | None:
        if isinstance(node, ast.Name):
            return self._names.get(node.id)
        if isinstance(node, ast.Attribute):
            return self._member(
                self._resolve(node.value), node.attr, node.end_lineno or node.lineno
            )
        self.visit(node)
        return None

    def _module(self, path: str, line: int) -> _Known | None:
        root, *parts = path.split(".")
        known = _Known(root) if root in ROOTS else None
        self.has_imports |= known is not None
        for part in parts:
            known = self._member(known, part, line)
        return known if known is not None and known.name in AREAS else None

    def _member(self, owner: _Known | None, attribute: str, line: int) -> _Known | None:
        if owner is None or attribute.startswith("__"):
            return None
        name = f"{owner.name}.{attribute}"
        if name in AREAS:
            self._found.add(Use(line, name))
            return _Known(name)
        if owner.name in AREAS:
            area = AREAS[owner.name]
            if attribute not in area.names():
                message = lack(owner.name, attribute)
            elif isinstance(value := area.get(attribute), LeftOut):
                message = value.complaint
            else:
                self._found.add(Use(line, name))
                return _Known(name, value)
        elif not isinstance(owner.value, type):
            return None
        elif hasattr(owner.value, attribute):
            return _Known(name, getattr(owner.value, attribute))
        else:
            message = f"labkit lacks {name}.{checks.suggestion(attribute, dir(owner.value))}"
        self._found.add(Use(line, name, message))
        return None


def _survives_a_failed_import(handler: ast.ExceptHandler) -> bool:
    if any(isinstance(each, ast.Raise) for each in ast.walk(handler)):
        return False
    return handler.type is None or any(
        getattr(each, "id", None) in _CATCHING_IMPORTS for each in ast.walk(handler.type)
    )


def _keywords_of(called: Any) -> tuple[str, ...] | None:
    """Return the keywords that a call may use, or None if that cannot be told."""
    if not (isinstance(called, type) and called.__module__.startswith("labkit.")):
        return _KEYS.get(called) if inspect.isfunction(called) else None
    stated = called if "__signature__" in vars(called) else called.__init__  # type: ignore[misc]
    parameters = inspect.signature(stated, follow_wrapped=False).parameters
    is_open = any(each.kind is each.VAR_KEYWORD for each in parameters.values())
    return None if is_open else tuple(parameters)
