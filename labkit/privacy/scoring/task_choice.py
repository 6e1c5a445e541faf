"""Telling a model's task from its loss, its labels and the shape of its output."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from labkit.privacy.data.pool import Pool
from labkit.privacy.scoring import tasks
from labkit.privacy.scoring.outputs import tensor_in
from labkit.privacy.subjects import network_of, predictor
from labkit.runtime.dtypes import Array
from labkit.train.data import labels as known_losses
from labkit.train.model import Model
from labkit.train.step.loss_cells import WithLossCell, as_given

_TRIED_ROWS = 4


def task_of(model: Any, name: str | None, batch_size: int | None, pool: Pool) -> tasks.Task:
    """Return the task of this `name`, or without one the task that the model seems to have."""
    is_estimator = isinstance(model, BaseEstimator)
    if is_estimator and name is None and is_regressor(model):
        return tasks.Regression()
    told, sample = known_losses.task_of(_loss_of(model)), pool.some_labels()
    if name not in (None, "tokens"):
        return tasks.TASKS[name]()
    if is_estimator and all(each.size == 1 for each in sample):
        return tasks.Classes()
    _, inputs, labels = next(pool.batches(np.arange(1), batch_size or _TRIED_ROWS))
    output = predictor(model, pool)(*inputs)
    found = tensor_in(output)
    outputs = 0 if found is None else found.numel() // len(labels)
    gives_classes = found is not None and not found.is_floating_point() and outputs == 1
    if name is None and gives_classes and told.classifies is not False:
        return tasks.Classes()  # Scoring refuses them, and says why.
    name = name or _name_of(told, sample, math.prod(labels.shape[1:]), outputs)
    if name != "tokens":
        return tasks.TASKS[name]()
    is_named = isinstance(output, Mapping)
    is_input = inputs[0].shape == labels.shape and ((inputs[0] == labels) | (labels < 0)).all()
    is_first = told.has_classes_first and told.classifies is True and not is_named
    return tasks.Tokens(told.ignored, is_first, bool(is_named and is_input))


def _name_of(told: known_losses.Task, sample: list[Array], width: int, outputs: int) -> str:
    """`width` and `outputs` count a row's labels, and its outputs."""
    values = np.concatenate([each.ravel() for each in sample])
    is_binary = np.isin(values, (0, 1)).all()
    is_single = all(each.size == 1 for each in sample)
    if outputs != width:
        is_one_hot = outputs > 0 and outputs < 2 * width
        return "classes" if is_single or is_one_hot or not outputs else "tokens"
    if is_single and told.classifies is False:
        return "regression"
    if is_single:
        return (
            "classes" if is_binary or (told.classifies and told.threshold is None) else "regression"
        )
    is_table = all(each.shape == (width,) for each in sample)
    is_one_hot = is_table and bool(tasks.are_shared_out(np.stack(sample)).all())
    if is_one_hot and (is_binary or told.classifies is not False):
        return "classes"
    is_multiple = told.classifies is not False and (is_binary or told.threshold is not None)
    return "labels" if is_multiple else "regression"


def _loss_of(model: Any) -> Any:
    network = network_of(model)
    if isinstance(network, WithLossCell):
        return as_given(network._loss_fn)
    return as_given(model._loss_fn) if isinstance(model, Model) else None
