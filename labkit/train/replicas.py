"""The cells of data-parallel training, for the one process that labkit computes in."""

from collections.abc import Iterable, Sequence
from typing import Any

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter, ParameterTuple
from labkit.core.tensor import Tensor
from labkit.layers.normalization import BatchNorm2d
from labkit.runtime import checks, parallel


class DistributedGradReducer(Cell):
    """Sum a tuple of gradients over the processes; with `mean`, divide by `degree`.

    A `degree` that is the declared `device_num` stands for the processes that there really are.
    """

    _is_exact = True

    def __init__(
        self,
        parameters: Iterable[Parameter],
        mean: bool | None = None,
        degree: int | None = None,
        fusion_type: int = 1,
        group: str = parallel.WORLD_GROUPS[0],
    ) -> None:
        super().__init__(auto_prefix=False)
        owner = type(self).__name__
        parallel.require_one_process(owner)
        ParameterTuple(parameters)
        mean = parallel.declared.get("gradients_mean") if mean is None else mean
        self.mean = checks.boolean(owner, "mean", mean)
        self.fusion_type = checks.integer(owner, "fusion_type", fusion_type, 0)
        self.group = checks.instance(owner, "group", group, str)
        is_all = degree in (None, parallel.declared.get("device_num"))
        self.degree = 1 if is_all else checks.integer(owner, "degree", degree, 1)

    def construct(self, grads: Sequence[Tensor]) -> tuple[Tensor, ...]:
        is_divided = self.mean and self.degree > 1
        return tuple(each / self.degree if is_divided else each for each in grads)


class SyncBatchNorm(BatchNorm2d):
    """BatchNorm over the batches of all processes, for input of any rank from 2 to 5."""

    _layouts = {2: "", 3: ", L", 4: ", H, W", 5: ", D, H, W"}  # noqa: RUF012

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float = 0.9,
        affine: bool = True,
        gamma_init: Any = "ones",
        beta_init: Any = "zeros",
        moving_mean_init: Any = "zeros",
        moving_var_init: Any = "ones",
        use_batch_statistics: bool | None = None,
        process_groups: list[list[int]] | None = None,
    ) -> None:
        inits = gamma_init, beta_init, moving_mean_init, moving_var_init
        super().__init__(num_features, eps, momentum, affine, *inits, use_batch_statistics)
        parallel.require_one_process(self._kind)
        if process_groups not in (None, [[0]]):
            expected = "None or [[0]], since there is one process"
            raise ValueError(
                checks.complaint(self._kind, "process_groups", expected, process_groups)
            )
