"""How the tools that take a `Model` see one that has another API around it."""

import abc
from typing import Any

from labkit.train.model import Model


class ModelWrapper(abc.ABC):
    _core: Model

    @abc.abstractmethod
    def _as_rows(self, data: Any) -> Any:
        """Return data of a kind that only the wrapper takes as a Dataset, and other data as is."""

    @abc.abstractmethod
    def _as_batches(self, owner: str, name: str, data: Any, batch_size: int | None) -> Any:
        """Return rows in shuffled batches, and data that makes its own batches as is."""

    @abc.abstractmethod
    def _train_like(self, other: Any) -> None:
        """Set the core up with the options that another was given for its latest run."""


def core_of(model: Any) -> Any:
    return model._core if isinstance(model, ModelWrapper) else model


def data_for(model: Any, name: str, data: Any) -> Any:
    """Return data that only this model knows how to read as a kind that any tool takes."""
    if isinstance(model, ModelWrapper):
        return model._as_rows(data)
    return model._reader.read(name, data)[0] if isinstance(model, Model) else data
