"""The base class of layers and networks."""

import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, Self

import torch

from labkit.core import calls, dialect, naming
from labkit.core.hints import CellHints
from labkit.core.hooks import BackwardHooks
from labkit.core.parameter import UNNAMED, Parameter, ParameterTuple
from labkit.core.precision import Precision, run_in_precision
from labkit.core.rehearsal import rehearse
from labkit.core.scope import forget_passes, scope
from labkit.core.shared_methods import SharedMethods
from labkit.core.signatures import CallSignature
from labkit.core.tensor import Tensor
from labkit.runtime import checks, dtypes
from labkit.runtime.pitfalls import refuse
from labkit.runtime.torch_internals import own_buffers, own_modules, own_parameters

if TYPE_CHECKING:
    from labkit.core.summary import Summary

_COMPUTE_TYPES = (dtypes.float16, dtypes.bfloat16, dtypes.float32)


class Cell(CellHints, BackwardHooks, SharedMethods, torch.nn.Module):
    """A layer or a network. Assign its parts in `__init__`, and compute in `construct`.

    A cell is also a torch module: called with torch tensors, it returns torch tensors and records
    a graph. Plain torch modules can be its parts. It starts with `training` off.

    A method `bprop(self, *inputs, out, dout)` replaces the backward pass. It returns a gradient
    for each input, and the cell's own weights then get zeros.

    Args:
        auto_prefix: Whether assigning a cell to the attribute `a` renames its parameters to
            `a.<path>`.

    >>> from labkit import nn
    >>> class Net(Cell):
    ...     def __init__(self):
    ...         super().__init__()
    ...         self.fc = nn.Dense(3, 2)
    ...     def construct(self, x):
    ...         return self.fc(x)
    >>> net = Net()
    >>> net(Tensor([[1.0, 2.0, 3.0]])).shape
    (1, 2)
    >>> [parameter.name for parameter in net.trainable_params()]
    ['fc.weight', 'fc.bias']
    """

    __signature__ = CallSignature("construct")
    _cells: dict[str, "Cell"]
    _params: dict[str, Parameter]
    _listed: tuple[tuple[str, Parameter], ...] = ()  # Its tuples' members, by MindSpore's names.
    _path = ""
    _updates_weights = False  # True of optimizers, and of cells that hold one.
    _has_bprop: bool
    _precision: Precision | None = None
    _has_own_precision = False  # Otherwise that of the calling cell, if it has one, goes first.
    _is_exact = False  # True of what no precision may touch, such as an optimizer.
    _only_passes_inputs_on = False  # So they stay unconverted: one of them may be a label.
    _widens_by_itself = False  # It takes half-precision input, and computes in float32.
    auto_prefix: bool
    requires_grad: bool

    def __init__(self, auto_prefix: bool = True, flags: dict[str, Any] | None = None) -> None:
        super().__init__()
        vars(self).update(
            _cells={},
            _params={},
            _has_bprop=hasattr(type(self), "bprop"),
            auto_prefix=bool(auto_prefix),  # Programs pass their configuration, by mistake.
            requires_grad=False,
            training=False,
        )
        dialect.current.adapt(type(self))
        if flags:
            self.add_flags(**flags)

    # Typed loosely, so that each subclass can state its own arguments.
    def construct(self, *args: Any, **kwargs: Any) -> Any:
        """Compute the cell's output."""
        hint = " Rename its 'forward'." if type(self).forward is not Cell.forward else ""
        raise NotImplementedError(f"{type(self).__name__} must define 'construct'.{hint}")

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if args and type(args[-1]) is calls.Keywords and args[-1].cell is self:
            args, kwargs = args[:-1], args[-1] | kwargs
        if not (args and type(args[0]) is Tensor) and isinstance(
            calls.first_tensor((args, kwargs)), torch.Tensor
        ):
            return calls.call_from_torch(self, args, kwargs)
        if not scope.recording:
            if not scope.inside_cell:
                self._require_init()
                return calls.call_outermost(self, args, kwargs)
            if calls.expects_gradient(self, args):
                return calls.call_and_keep(self, args, kwargs)
        return self._run(*args, **kwargs)

    @property
    def _run(self) -> Callable[..., Any]:
        run: Callable[..., Any] = self.construct
        if (  # Torch's own tables, read directly: this is on the path of every call.
            self._forward_hooks
            or self._forward_pre_hooks
            or self._backward_hooks
            or self._backward_pre_hooks
            or self._has_bprop
        ):
            run = functools.partial(calls.run_with_hooks, self)
        for tap in scope.update_taps if self._is_exact else scope.call_taps:
            run = functools.partial(tap, self, run)
        if self._precision is None and scope.precision is None:
            return run
        return functools.partial(run_in_precision, self, run)

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Torch's name for calling the cell."""
        return self(*args, **kwargs)

    def set_train(self, mode: bool = True) -> Self:
        """Turn training behaviour, such as dropout, on or off here and in every part."""
        self.training = checks.boolean("set_train", "mode", bool(mode) if mode in (0, 1) else mode)
        if isinstance(self.phase, str):  # Or else the name is a part's, or a weight's.
            vars(self)["phase"] = "train" if mode else "predict"
        for cell in self._cells.values():
            cell.set_train(mode)
        forget_passes()
        return self

    def set_grad(self, requires_grad: bool = True) -> Self:
        """Keep each forward pass, so that a gradient on the same inputs need not run it again."""
        vars(self)["requires_grad"] = checks.boolean("set_grad", "requires_grad", requires_grad)
        return self

    def to_float(self, dst_type: Any) -> Self:
        """Compute in float16, bfloat16 or float32, here and in every part.

        Floating-point inputs are converted, and so are weights each time that they are used: the
        stored ones keep their type. Call it on a part afterwards to make an exception.
        """
        dtype = checks.one_of("to_float", "dst_type", dst_type, _COMPUTE_TYPES).torch
        self._hand_down(Precision(dtype, dtype))
        vars(self)["_has_own_precision"] = True
        forget_passes()
        return self

    def name_cells(self) -> dict[str, "Cell"]:
        """Return the direct parts by name. A shared cell is listed once."""
        first_names = {cell: name for name, cell in reversed(self._cells.items())}
        return {name: cell for name, cell in self._cells.items() if first_names[cell] == name}

    def cells(self) -> list["Cell"]:
        """Return the direct parts."""
        return list(self.name_cells().values())

    def cells_and_names(
        self, cells: set["Cell"] | None = None, name_prefix: str = ""
    ) -> Iterator[tuple[str, "Cell"]]:
        """Yield (path, cell) for this cell and each one within it, but for those in `cells`."""
        seen = set() if cells is None else cells
        if self in seen:
            return
        seen.add(self)
        yield name_prefix, self
        for name, cell in self._cells.items():
            yield from cell.cells_and_names(seen, join_path(name_prefix, name))

    def parameters_and_names(
        self, name_prefix: str = "", expand: bool = True
    ) -> Iterator[tuple[str, Parameter]]:
        """Yield (attribute path, parameter), each once; with `expand`, from the parts too."""
        self._require_init()
        seen: set[int] = set()
        owners = self.cells_and_names(None, name_prefix) if expand else [(name_prefix, self)]
        for path, cell in owners:
            for name, parameter in cell._params.items():
                if id(parameter._leaf) not in seen:
                    seen.add(id(parameter._leaf))
                    yield join_path(path, name), parameter

    def get_parameters(self, expand: bool = True) -> Iterator[Parameter]:
        """Yield every parameter, those that are not trained included."""
        return (parameter for _, parameter in self.parameters_and_names(expand=expand))

    def trainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [p for p in self.get_parameters(recurse) if p.requires_grad]

    def untrainable_params(self, recurse: bool = True) -> list[Parameter]:
        return [p for p in self.get_parameters(recurse) if not p.requires_grad]

    def parameters_dict(self, recurse: bool = True) -> dict[str, Parameter]:
        """Return the parameters by their `name`."""
        return {parameter.name: parameter for parameter in self.get_parameters(recurse)}

    def update_parameters_name(self, prefix: str = "", recurse: bool = True) -> None:
        """Name each parameter `prefix` + its attribute path."""
        naming.name_all(self, naming.Names(prefix, prefix), recurse)

    def check_names_and_refresh_name(self) -> None:
        """If two parameters have one name, name each by its attribute path."""
        names = [parameter.name for parameter in self.get_parameters()]
        if len(set(names)) < len(names):
            self.update_parameters_name()

    def insert_child_to_cell(self, child_name: str, child_cell: torch.nn.Module) -> None:
        """Add a part under a computed name, without renaming its parameters."""
        from labkit.core.bridge import as_cell  # The bridge is itself a Cell.

        self._check_member_name("child_name", child_name)
        if child_name in self._params:
            raise KeyError(f"{self._label} has a parameter named '{child_name}' already.")
        cell = as_cell(child_cell, "insert_child_to_cell", "child_cell")
        if cell is not child_cell:  # Torch modules start in training mode; cells do not.
            cell.set_train(self.training)
        self._cells[child_name] = vars(self)[child_name] = cell
        own_modules(self)[child_name] = cell._module_that_runs
        if cell._updates_weights:
            self._updates_weights = True

    def insert_param_to_cell(self, param_name: str, param: Parameter) -> None:
        """Add a parameter under a computed name."""
        self._check_member_name("param_name", param_name)
        checks.instance("insert_param_to_cell", "param", param, Parameter)
        if param.name == UNNAMED:
            param.name = param_name
        if param_name in self._params:
            self._params[param_name]._move_out_of(own_parameters(self), param_name)
        param._move_into(own_parameters(self), param_name)
        self._params[param_name] = vars(self)[param_name] = param

    def compile(self, *args: Any, **kwargs: Any) -> None:
        """Check that the cell can take these inputs, and change nothing.

        Given no tensors, this is torch's method of that name.
        """
        if not args and calls.first_tensor((kwargs,)) is None:
            super().compile(**kwargs)
        else:
            rehearse(self, args, kwargs)

    def compile_and_run(self, *args: Any, **kwargs: Any) -> Any:
        return self(*args, **kwargs)

    def summary(self, *inputs: Any) -> "Summary":
        """Run once on sample inputs, and tabulate layers, output shapes and parameter counts."""
        from labkit.core.summary import summarise

        return summarise(self, inputs)

    # Parts are kept in __dict__ too, because torch's Module.__getattr__ is slow.
    def __setattr__(self, name: str, value: Any) -> None:
        members = vars(self)
        if scope.kept_passes and any(
            self in torch.nn.Module.modules(kept) for kept in scope.kept_passes
        ):
            forget_passes()
        if not isinstance(value, Parameter) and name in members.get("_params", ()):
            if value is not None:
                self._params[name].set_data(value)
                return
            delattr(self, name)
        elif not isinstance(value, torch.nn.Module) and name in members.get("_cells", ()):
            if value is not None:
                raise TypeError(checks.complaint(self._label, name, "a Cell or None", value))
            delattr(self, name)

        if isinstance(value, torch.nn.Parameter):
            value = Parameter._over_tensor(value, name)
        if isinstance(value, Parameter):
            self.insert_param_to_cell(name, value)
        elif isinstance(value, torch.nn.Module):
            self._adopt(name, value)
        elif isinstance(value, ParameterTuple):
            self._register_tuple(name, value)
        elif "_cells" in members and name in own_buffers(self):
            super().__setattr__(name, value._data if isinstance(value, Tensor) else value)
        else:
            if name == "requires_grad" and not value and self.trainable_params():
                refuse(
                    f"{self._label}: a cell's 'requires_grad' freezes no weight. Call "
                    "requires_grad_(False), or set it on each parameter."
                )
            object.__setattr__(self, name, value)

    def __delattr__(self, name: str) -> None:
        if name in self._params:
            self._params.pop(name)._move_out_of(own_parameters(self), name)
        elif name in self._cells:
            del self._cells[name], own_modules(self)[name]
        else:
            super().__delattr__(name)
        vars(self).pop(name, None)

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...

    def train(self, mode: bool = True) -> Self:
        """Torch's name for `set_train`."""
        return self.set_train(mode)

    def _load_from_state_dict(self, *args: Any, **kwargs: Any) -> None:
        forget_passes()
        super()._load_from_state_dict(*args, **kwargs)

    def add_module(self, name: str, module: torch.nn.Module | None) -> None:
        setattr(self, name, module)

    def register_parameter(self, name: str, param: torch.nn.Parameter | None) -> None:
        setattr(self, name, param)

    @property
    def _module_that_runs(self) -> torch.nn.Module:
        """The module that torch sees in this place, and whose hooks fire."""
        return self

    @property
    def _label(self) -> str:
        """How errors name this cell."""
        kind = type(self._module_that_runs).__name__
        return f"{self._path} ({kind})" if self._path else kind

    def _hand_down(self, precision: Precision) -> None:
        """Tell the parts too, since they may be called directly."""
        if not self._is_exact:
            vars(self).update(_precision=precision, _has_own_precision=False)
            for cell in self._cells.values():
                cell._hand_down(precision)

    def _adopt(self, name: str, module: torch.nn.Module) -> None:
        self.insert_child_to_cell(name, module)
        if self.auto_prefix:
            self._cells[name]._rename(name)

    def _rename(self, path: str, mindspores_path: str | None = None) -> None:
        prefix = f"{path}." if path else ""
        theirs = prefix if mindspores_path is None else f"{mindspores_path}."
        naming.name_all(self, naming.Names(prefix, theirs))
        for inner_path, cell in self.cells_and_names(name_prefix=path):
            cell._path = inner_path

    def _register_tuple(self, name: str, parameters: ParameterTuple) -> None:
        """Take in the members that no cell holds yet; the others are only referred to."""
        self._require_init()
        for index, parameter in enumerate(parameters):
            if not parameter._is_homeless:
                continue
            if parameter.name == UNNAMED:
                count = sum(key.startswith(f"{UNNAMED}$") for key, _ in self._listed)
                naming.give(parameter, naming.Names(f"{name}.{index}", f"{UNNAMED}${count + 1}"))
                self._list([parameter])
            if (key := naming.names_of(parameter).labkit) in self._params:
                raise ValueError(f"{self._label}: two parameters are named '{key}'.")
            parameter._move_into(own_parameters(self), f"{name}_{index}")
            self._params[key] = parameter
        self._list(parameters)
        vars(self)[name] = parameters

    def _list(self, parameters: Iterable[Parameter]) -> None:
        known = {id(each) for each in self._params.values() if each._key in self._params}
        known |= {id(each) for _, each in self._listed}
        new = ((naming.names_of(p).mindspore, p) for p in parameters if id(p) not in known)
        vars(self)["_listed"] = (*self._listed, *new)

    def _check_member_name(self, argument: str, name: str) -> None:
        self._require_init()
        if not isinstance(name, str) or not name or "." in name:
            raise KeyError(checks.complaint(self._label, argument, "a name without dots", name))

    def _require_init(self) -> None:
        if "_cells" not in vars(self):
            raise AttributeError(
                f"{type(self).__name__}.__init__ must call super().__init__() before anything else."
            )


def join_path(path: str, name: str) -> str:
    return f"{path}.{name}" if path else name
