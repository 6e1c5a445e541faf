"""The kinds of model that can be audited, each as a function from arrays to its output."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
import torch
from sklearn.base import BaseEstimator

from labkit.core.bridge import TorchCell
from labkit.core.cell import Cell
from labkit.core.conversion import share_array
from labkit.core.state import left_as_found
from labkit.privacy.data.pool import Pool
from labkit.runtime import checks
from labkit.runtime.dtypes import Array
from labkit.train.data.arguments import Receiver
from labkit.train.model import Model
from labkit.train.step.loss_cells import WithLossCell

KINDS_OF_MODEL = "a Model, a Cell, a torch module, a scikit-learn model or a function"


def network_of(model: Any) -> torch.nn.Module | None:
    network = model.predict_network if isinstance(model, Model) else model
    if isinstance(network, TorchCell):
        return network._module_that_runs
    return network if isinstance(network, torch.nn.Module) else None


def is_estimator(model: Any) -> bool:
    is_regressor = isinstance(model, BaseEstimator) and hasattr(model, "predict")
    return hasattr(model, "predict_proba") or is_regressor


def check_model(owner: str, name: str, model: Any) -> None:
    can_predict = isinstance(model, Model) or is_estimator(model) or callable(model)
    if not can_predict or isinstance(model, type):
        raise TypeError(checks.complaint(owner, name, KINDS_OF_MODEL, model))


@contextlib.contextmanager
def left_as_it_is(model: Any) -> Iterator[None]:
    """Put a model's weights, statistics and mode back. A Model cannot train meanwhile."""
    network = model.predict_network if isinstance(model, Model) else network_of(model)
    with contextlib.ExitStack() as stack:
        stack.enter_context(left_as_found(*[] if network is None else [network]))
        if isinstance(model, Model):
            stack.callback(setattr, model, "_why_not_train", model._why_not_train)
            model._why_not_train = "audit: 'train' must train a new model, not the target itself."
        yield


def receiver_of(model: Any) -> Receiver:
    """Return what knows the names of a model's inputs. An estimator's have none."""
    network = model.predict_network if isinstance(model, Model) else model
    return Receiver(None if is_estimator(model) else network, has_label=True)


def predictor(model: Any, pool: Pool) -> Callable[..., Any]:
    """Return the function from a batch of arrays to the model's output, with training off."""
    if is_estimator(model) and not isinstance(model, torch.nn.Module):
        return functools.partial(_run_estimator, model, pool)
    predict, names = predictor_of_arrays(model), pool.input_names
    if not receiver_of(model).needs_keywords(names):
        return predict
    return lambda *arrays: predict(**dict(zip(names, arrays, strict=True)))


def predictor_of_arrays(model: Any) -> Callable[..., Any]:
    if isinstance(network := network_of(model), WithLossCell):
        model = network.backbone_network
    if isinstance(model, Model | Cell):
        return (model if isinstance(model, Model) else Model(model)).predict
    if isinstance(model, torch.nn.Module):
        return functools.partial(_run_module, model.eval())
    return model


def _run_module(module: torch.nn.Module, *arrays: Array, **named: Array) -> Any:
    """Bring the inputs to the module, which a `Model` would move to the compute device instead."""
    weight = next((p for p in module.parameters() if p.is_floating_point()), torch.empty(0))

    def moved(array: Array) -> torch.Tensor:
        x = share_array(array)
        return x.to(weight.device, weight.dtype if x.is_floating_point() else None)

    with torch.no_grad():
        return module(*map(moved, arrays), **{name: moved(each) for name, each in named.items()})


def as_its_inputs(estimator: Any, pool: Pool, inputs: Array) -> Any:
    """The estimator is a fitted one, since only that knows whether it took named columns."""
    given = pool.coding.inputs(inputs)
    if hasattr(estimator, "feature_names_in_") and pool.feature_names:
        return pd.DataFrame(given).set_axis(list(pool.feature_names), axis=1)
    return given


def _run_estimator(estimator: Any, pool: Pool, inputs: Array) -> Array:
    inputs = as_its_inputs(estimator, pool, inputs)
    if not hasattr(estimator, "predict_proba"):
        return _without_probabilities(estimator, inputs)
    probabilities = estimator.predict_proba(inputs)
    if isinstance(probabilities, list):  # A table for each of several labels.
        pairs = zip(probabilities, estimator.classes_, strict=True)
        return np.stack([table @ (np.asarray(classes) == 1) for table, classes in pairs], axis=1)
    probabilities = np.asarray(probabilities)
    known = pool.coding.class_numbers(getattr(estimator, "classes_", range(probabilities.shape[1])))
    # The classes that the estimator has never met get a column too.
    table = np.zeros((len(probabilities), max(pool.largest_class, known.max()) + 1))
    table[:, known] = probabilities
    return table


def _without_probabilities(estimator: Any, inputs: Any) -> Array:
    """Return a regression's predictions, or the margins of a classifier such as an SVM."""
    return np.asarray(getattr(estimator, "decision_function", estimator.predict)(inputs))
