"""Layers that turn integer ids into vectors."""

import numbers
from typing import Any, Self

import torch
import torch.nn.functional as F

from labkit.core.scope import scope
from labkit.core.tensor import Tensor, wrap
from labkit.kernels.bounds import for_reading, nan_where
from labkit.kernels.precision import in_float32
from labkit.kernels.selection import checked_rows
from labkit.layers.base import Layer
from labkit.ops.distributed import split_forms
from labkit.runtime import checks, dtypes, parallel


class _Table(Layer):
    def _add_table(
        self, vocab_size: int, embedding_size: int, argument: str, init: Any, dtype: Any
    ) -> None:
        self.vocab_size = checks.integer(self._kind, "vocab_size", vocab_size, 1)
        self.embedding_size = checks.integer(self._kind, "embedding_size", embedding_size, 1)
        shape = (self.vocab_size, self.embedding_size)
        self.embedding_table = self._parameter(argument, init, shape, dtype, "embedding_table")

    def shard(self, in_strategy: Any) -> Self:
        """Give `gather` a strategy: ((table's rows, columns), (ids,))."""
        self.gather.shard(in_strategy)
        return self

    def _strategy(self) -> Any:
        return getattr(self.__dict__.get("gather"), "in_strategy", None)

    def _rows(self, ids: torch.Tensor) -> torch.Tensor:
        """In mixed precision, only the rows that are looked up are converted."""
        if parallel.declared.given and parallel.is_automatic() and (strategy := self._strategy()):
            found = split_forms.lookup("Gather", strategy, self.embedding_table, wrap(ids))
            if found is not None:
                F.embedding(
                    ids, found._data.new_empty(1, 1).expand(self.vocab_size, 1)
                )  # It checks the ids.
                return found._data
        rows = F.embedding(ids, self.embedding_table._stored)
        return rows if scope.precision is None else rows.to(scope.precision.dtype)


class Embedding(_Table):
    """Look up rows of `embedding_table` by integer id.

    `padding_idx` zeroes that row at creation; unlike in torch, the row is still trained.
    `use_one_hot` chooses between two MindSpore kernels that give the same result.

    >>> Embedding(10, 4)(Tensor([[1, 2, 3]])).shape
    (1, 3, 4)
    """

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        use_one_hot: bool = False,
        embedding_table: Any = "normal",
        dtype: Any = dtypes.float32,
        padding_idx: int | None = None,
    ) -> None:
        super().__init__()
        self.use_one_hot = checks.boolean(self._kind, "use_one_hot", use_one_hot)
        self.padding_idx = padding_idx
        self._add_table(vocab_size, embedding_size, "embedding_table", embedding_table, dtype)
        if padding_idx is not None:
            row = checks.integer(self._kind, "padding_idx", padding_idx, 0, vocab_size - 1)
            self.embedding_table[row] = 0

    def construct(self, ids: Tensor) -> Tensor:
        data = self._integers(ids, "ids").long()
        try:
            inside, is_outside = for_reading(
                self._kind, self.embedding_table._leaf, data, self.vocab_size
            )
            rows = self._rows(inside)
            return wrap(rows if is_outside is None else nan_where(is_outside[..., None], rows))
        except IndexError:
            raise ValueError(
                f"{self._label}: expected ids from 0 to {self.vocab_size - 1}, but got ids from "
                f"{int(data.min())} to {int(data.max())}."
            ) from None


class EmbeddingLookup(_Table):
    """`Embedding` in which a negative id gives zeros.

    Rows longer than `max_norm` come out scaled down to it. With `sparse`, `LazyAdam`, `FTRL` and
    `ProximalAdagrad` update only rows that got a gradient. Under `semi_auto_parallel`,
    `slice_mode` can cut the table among the ranks by rows or by columns. Whatever `target` says,
    it is on the network's device.
    """

    BATCH_SLICE = "batch_slice"
    FIELD_SLICE = "field_slice"
    TABLE_ROW_SLICE = "table_row_slice"
    TABLE_COLUMN_SLICE = "table_column_slice"

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        param_init: Any = "normal",
        target: str = "CPU",
        slice_mode: str = "batch_slice",
        manual_shapes: tuple[int, ...] | None = None,
        max_norm: float | None = None,
        sparse: bool = True,
        vocab_cache_size: int = 0,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        kind = self._kind
        checks.integer(kind, "vocab_cache_size", vocab_cache_size, 0)
        checks.unsupported(
            kind, manual_shapes=manual_shapes, vocab_cache_size=vocab_cache_size or None
        )
        self.target = checks.one_of(kind, "target", target, ("CPU", "DEVICE"))
        modes = self.BATCH_SLICE, self.FIELD_SLICE, self.TABLE_ROW_SLICE, self.TABLE_COLUMN_SLICE
        self.slice_mode = checks.one_of(kind, "slice_mode", slice_mode, modes)
        self.sparse = checks.boolean(kind, "sparse", sparse)
        if target == "CPU" and not sparse:
            raise ValueError(checks.complaint(kind, "sparse", "True with target='CPU'", sparse))
        self.max_norm = max_norm
        if max_norm is not None:
            checks.number(kind, "max_norm", max_norm, above=0)
        self._add_table(vocab_size, embedding_size, "param_init", param_init, dtype)
        vars(self.embedding_table)["_is_sparse"] = sparse

    def _strategy(self) -> Any:
        count = parallel.declared.get("device_num")
        by_mode = {
            self.TABLE_ROW_SLICE: ((count, 1), (1,)),
            self.TABLE_COLUMN_SLICE: ((1, count), (1,)),
        }
        return super()._strategy() or by_mode.get(self.slice_mode)

    def construct(self, indices: Tensor) -> Tensor:
        ids = self._integers(indices, "indices").long()
        nearest = ids.clamp(0, self.vocab_size - 1)
        rows = self._rows(nearest)
        rows = rows.masked_fill((ids != nearest)[..., None], 0)
        rows = checked_rows(self._label, rows, ids, self.vocab_size)
        if self.max_norm is None:
            return wrap(rows)
        return wrap(in_float32(_clip_rows, rows, self.max_norm))


class MultiFieldEmbeddingLookup(EmbeddingLookup):
    """Look up rows, weight them, and merge those of each field, to (N, field_size, embedding_size).

    `operator` is `"SUM"`, `"MEAN"` (dividing by Σ|weight|) or `"MAX"`. A weight of 0 is padding.
    """

    OPERATOR_SUM, OPERATOR_MEAN, OPERATOR_MAX = "SUM", "MEAN", "MAX"

    def __init__(
        self,
        vocab_size: int,
        embedding_size: int,
        field_size: int,
        param_init: Any = "normal",
        target: str = "CPU",
        slice_mode: str = "batch_slice",
        feature_num_list: tuple[int, ...] | None = None,
        max_norm: float | None = None,
        sparse: bool = True,
        operator: str = "SUM",
        dtype: Any = dtypes.float32,
    ) -> None:
        placement = target, slice_mode, feature_num_list
        super().__init__(
            vocab_size, embedding_size, param_init, *placement, max_norm, sparse, 0, dtype
        )
        self.field_size = checks.integer(self._kind, "field_size", field_size, 1)
        self.operator = checks.one_of(self._kind, "operator", operator, ("SUM", "MEAN", "MAX"))

    def construct(  # type: ignore[override]
        self, input_indices: Tensor, input_values: Tensor, field_ids: Tensor
    ) -> Tensor:
        rows = super().construct(input_indices)._data
        weights = self._floats(input_values, role="input_values").to(rows.dtype)
        fields = self._integers(field_ids, "field_ids")
        for role, data in (("input_values", weights), ("field_ids", fields)):
            if data.dim() != 2 or data.shape != rows.shape[:-1]:
                self._wrong_shape("of the indices' shape, (N, L)", data, role)
        rows = rows * weights[..., None]
        numbers = torch.arange(self.field_size, device=rows.device)[:, None]
        is_member = fields[:, None] == numbers
        if self.operator == "MAX":
            counts = (is_member & (weights != 0)[:, None])[..., None]
            peaks = rows[:, None].where(counts, -torch.inf).amax(2)
            return wrap(peaks.where(counts.any(2), 0))
        members = is_member.to(rows.dtype)
        if self.operator == "SUM":
            return wrap(members @ rows)
        totals = members @ weights.abs()[..., None]
        return wrap(members @ rows / totals.where(totals != 0, 1))


def _clip_rows(rows: torch.Tensor, limit: float) -> torch.Tensor:
    return rows * (limit / torch.linalg.vector_norm(rows, dim=-1, keepdim=True).clamp_min(limit))


class OneHot(Layer):
    """Insert an axis of size `depth` that is on at each index. A negative one turns none on.

    >>> print(OneHot(depth=3)(Tensor([2, -1])))
    [[0. 0. 1.]
     [0. 0. 0.]]
    """

    def __init__(
        self,
        axis: int = -1,
        depth: int = 1,
        on_value: float | Tensor = 1.0,
        off_value: float | Tensor = 0.0,
        dtype: Any = dtypes.float32,
    ) -> None:
        super().__init__()
        self.axis = checks.integer(self._kind, "axis", axis, -1)
        self.depth = checks.integer(self._kind, "depth", depth, 0)
        self.on_value = self._one_number("on_value", on_value)
        self.off_value = self._one_number("off_value", off_value)
        self.dtype = dtypes.as_dtype(dtype, self._kind)

    def _one_number(self, name: str, value: Any) -> Any:
        if isinstance(value, Tensor) and value.size == 1:
            return value.item()
        if not isinstance(value, numbers.Real):
            raise TypeError(checks.complaint(self._kind, name, "one number", value))
        return value

    def construct(self, indices: Tensor) -> Tensor:
        ids = self._integers(indices, "indices").long()
        if self.axis > ids.dim():
            self._wrong_shape(f"with at least {self.axis} axes", ids, "indices")
        is_on = ids[..., None] == torch.arange(self.depth, device=ids.device)
        output = torch.full_like(is_on, self.off_value, dtype=self.dtype.torch)
        rows = checked_rows(self._label, output.masked_fill_(is_on, self.on_value), ids, self.depth)
        return wrap(rows.movedim(-1, self.axis))
