"""Batches whose rows a user's `batch_sampler` lists."""

from collections.abc import Callable, Iterable, Iterator, Sequence, Sized
from typing import Any

import numpy as np

from labkit.dataset import blocks
from labkit.dataset.blocks import Block
from labkit.dataset.draws import Draws
from labkit.dataset.order_stages import as_batch
from labkit.dataset.plan import VARYING
from labkit.dataset.sources import Source, is_read_once
from labkit.runtime import checks


class SampledBatches(Source):
    runs_user_code = True
    rows_per_batch = VARYING

    def __init__(
        self, rows: Source, sampler: Iterable[Sequence[int]], collate: Callable[..., Any] | None
    ) -> None:
        super().__init__(rows.name, rows.columns)
        if not isinstance(sampler, Iterable) or isinstance(sampler, str):
            expected = "an iterable of lists of row numbers"
            raise TypeError(checks.complaint(self.name, "batch_sampler", expected, sampler))
        if not rows.is_indexed:
            raise ValueError(
                f"{self.name}: 'batch_sampler' needs a source with __getitem__ and __len__."
            )
        self._rows, self._sampler = rows, list(sampler) if is_read_once(sampler) else sampler
        self._collate = (
            None if collate is None else checks.function(self.name, "collate_fn", collate)
        )

    def size(self) -> int:
        sampler = self._sampler
        return len(sampler) if isinstance(sampler, Sized) else sum(1 for _ in sampler)

    def stream(self, draws: Draws, rows: int) -> Iterator[Block]:
        read = self._rows.reader(draws)
        for members in self._sampler:
            positions = np.asarray(members)
            if positions.ndim != 1 or positions.dtype.kind not in "iu":
                raise TypeError(
                    f"{self.name}: 'batch_sampler' must give lists of row numbers, but gave "
                    f"{checks.describe(members)}."
                )
            yield blocks.from_rows([self._batch(read(positions))])

    def _batch(self, block: Block) -> list[Any]:
        if self._collate is None:
            return list(map(as_batch, self.columns, block))
        batch = self._collate(*(list(blocks.rows_of(column)) for column in block))
        return blocks.as_row(batch, self.columns, f"{self.name}: 'collate_fn'")
