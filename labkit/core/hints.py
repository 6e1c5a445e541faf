"""What programs tell MindSpore's compiler about a cell or a parameter.

labkit has no compiler, so most of it is checked, stored and has no effect. None of those can change
a result.
"""

import collections
from typing import Any, NoReturn, Self

from labkit.core.tensor import Tensor
from labkit.runtime import checks, dtypes

_TYPE_FLAGS = {"fp16": dtypes.float16, "bf16": dtypes.bfloat16, "fp32": dtypes.float32}


def refuse_parameter_server(*args: Any, **kwargs: Any) -> NoReturn:
    raise NotImplementedError("labkit leaves out parameter servers.")


class JitConfig:
    """Options for MindSpore's compiler."""

    def __init__(self, jit_level: str = "O1", exc_mode: str = "auto", **options: Any) -> None:
        self.jit_config_dict = {
            "jit_level": checks.one_of(
                "JitConfig", "jit_level", jit_level, ("", "O0", "O1", "O2", "O3")
            ),
            "exc_mode": checks.one_of(
                "JitConfig", "exc_mode", exc_mode, ("auto", "sink", "no_sink")
            ),
            **options,
        }


class CellHints:
    """Methods of `Cell`."""

    phase = "train"
    pipeline_stage = 0
    bprop_debug = False
    param_prefix = ""
    _cells: dict[str, Any]
    to_float: Any
    cells_and_names: Any
    get_parameters: Any

    @property
    def cls_name(self) -> str:
        return type(self).__name__

    @property
    def parameter_layout_dict(self) -> dict[str, Any]:
        """For each weight that is cut among the ranks, its `cuts` and its `slice_shape`."""
        return {
            each.name: each._layout.described() for each in self.get_parameters() if each.sliced
        }

    def cast(self, x: Any, dtype: Any) -> Tensor:
        """`ops.cast`, which each of MindSpore's cells holds."""
        return x.to(dtype) if isinstance(x, Tensor) else Tensor(x, dtype)

    def extend_repr(self) -> str:
        """Override this to add to how the cell prints."""
        return ""

    def extra_repr(self) -> str:
        return self.extend_repr()

    def update_cell_prefix(self) -> None:
        """Set each part's `param_prefix` to its path."""
        for path, cell in self.cells_and_names():
            cell.param_prefix = path

    def check_names(self) -> None:
        """Raise if two parameters have one name."""
        counts = collections.Counter(parameter.name for parameter in self.get_parameters())
        if repeated := [name for name, count in counts.items() if count > 1]:
            raise ValueError(f"Several parameters are named {checks.describe(repeated)}.")

    def add_flags(self, **flags: Any) -> Self:
        """Set attributes. `fp16=True`, `bf16=True` and `fp32=True` also act as `to_float`."""
        vars(self)["_flags"] = {**self.get_flags(), **flags}
        for name, value in flags.items():
            setattr(self, name, value)
            if name in _TYPE_FLAGS and value:
                self.to_float(_TYPE_FLAGS[name])
        return self

    def add_flags_recursive(self, **flags: Any) -> Self:
        """`add_flags`, here and in every part."""
        self.add_flags(**flags)
        rest = {name: value for name, value in flags.items() if name not in _TYPE_FLAGS}
        for cell in self._cells.values():  # `to_float` has reached them already.
            cell.add_flags_recursive(**rest)
        return self

    def get_flags(self) -> dict[str, Any]:
        return dict(vars(self).get("_flags", {}))

    def init_parameters_data(self, auto_parallel_mode: bool = False) -> dict[Any, Any]:
        """Return the parameters that had to be replaced: none, since all have their values."""
        return {}

    def recompute(self, mode: bool = True, **options: bool) -> None:
        """Note a wish to save memory by running twice. Outputs are kept all the same."""
        known = "mode", "output_recompute", "mp_comm_recompute", "parallel_optimizer_comm_recompute"
        for name, value in {"mode": mode, **options}.items():
            checks.one_of("recompute", "an option", name, (*known, "recompute_slice_activation"))
            checks.boolean("recompute", name, value)

    def set_comm_fusion(self, fusion_type: int, recurse: bool = True) -> Self:
        checks.integer("set_comm_fusion", "fusion_type", fusion_type, 0)
        return self

    def set_auto_parallel(self) -> None:
        self.add_flags(auto_parallel=True)

    def set_broadcast_flag(self, mode: bool = True) -> Self:
        return self.add_flags_recursive(broadcast_flag=mode)

    def set_jit_config(self, jit_config: JitConfig) -> None:
        checks.instance("set_jit_config", "jit_config", jit_config, JitConfig)

    def set_inputs(self, *inputs: Any) -> None:
        """Note which shapes will vary. Here any may."""
        vars(self)["_declared_inputs"] = inputs

    def get_inputs(self) -> tuple[Any, ...] | None:
        return vars(self).get("_declared_inputs")

    set_param_ps = refuse_parameter_server
