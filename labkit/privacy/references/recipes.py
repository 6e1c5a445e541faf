"""Ways to train a reference: from the user's `build`, with the user's `train`, or by cloning."""

import abc
import hashlib
import math
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from scipy import stats
from sklearn.base import BaseEstimator, clone

from labkit.dataset.dataset import Dataset
from labkit.dataset.plan import Plan
from labkit.optim.rates import RateTable
from labkit.optim.updater import Updater
from labkit.privacy.data.pool import Pool
from labkit.privacy.data.rows import FIXED_DRAWS
from labkit.privacy.dp_sgd.differential_privacy import DifferentialPrivacy
from labkit.privacy.references.imitation import Imitation
from labkit.privacy.references.rows import ReferenceRows, batched, shuffled
from labkit.privacy.references.traits import differences, traits_of
from labkit.privacy.scoring.outputs import Scorer
from labkit.privacy.scoring.tasks import Classes
from labkit.privacy.subjects import KINDS_OF_MODEL, as_its_inputs, check_model, network_of
from labkit.runtime import checks
from labkit.runtime.seeds import generators_restored
from labkit.train.callbacks.base import Callback, RunContext
from labkit.train.model import Model
from labkit.train.settings.fingerprints import digest, digest_of_code
from labkit.train.step import builder
from labkit.train.step.loss_cells import WithLossCell, class_weights_of
from labkit.train.step.train_step import parts_of
from labkit.train.wrapper import ModelWrapper, core_of

AfterEpoch = Callable[[Any, int, int], object]  # Given the model, the epoch, and how many in all.

_TRAINED_LOSS_SHARE = 0.7  # Of the loss of guessing by the classes' shares.
_BUILDS_THAT_RULE_OUT_LUCK = 5
_PROBED_MEMBERS = 256
_MOST_NAMED = 4
MODELS_OWN = "copies of"  # In the recipe of references that need no `build` or `train`.
MODEL_DIGEST = "digest of the layers, their code and the settings"


class UnknownRecipeError(Exception):
    """Its text completes "the audit cannot train others like it, because"."""


class Recipe(abc.ABC):
    """Trains references, and sees to it that each is a new model."""

    argument: str
    seconds = 0.0  # That one reference is expected to take, if known.

    def __init__(self, target: Any, batch_size: int, pool: Pool) -> None:
        self._target, self._batch_size, self._pool = target, batch_size, pool
        if why := pool.why_not_for_training(1 if self.argument == "train" else batch_size):
            raise UnknownRecipeError(why)
        self._earlier: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()

    def __getstate__(self) -> dict[str, Any]:
        """A worker remembers the references that it has trained itself."""
        return vars(self) | {"_earlier": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _earlier=weakref.WeakValueDictionary())

    @abc.abstractmethod
    def describe(self) -> dict[str, Any]:
        """Return what is known of the training, to tell whether saved references had the same."""

    @abc.abstractmethod
    def trained(self, rows: Plan, after_epoch: AfterEpoch) -> Any:
        """Return a new model that has trained on these rows."""

    def _check_is_new(self, model: Any, remember: bool = True) -> None:
        parts = {id(part): part for part in _own_parts(model)}
        advice = "It must make a new network, and a new optimizer, on each call."
        if not parts.keys().isdisjoint(map(id, _own_parts(self._target))):
            raise ValueError(
                f"audit: '{self.argument}' returned the target itself, or a model that shares its "
                f"weights. {advice}"
            )
        if not parts.keys().isdisjoint(self._earlier):
            raise ValueError(
                f"audit: '{self.argument}' returned a model that is already trained: it has the "
                f"weights of an earlier reference. {advice}"
            )
        if remember:
            self._earlier.update(parts)


class Built(Recipe):
    argument = "build"

    def __init__(
        self, target: Any, build: Callable[[], Any], epochs: int, batch_size: int, scorer: Scorer
    ) -> None:
        super().__init__(target, batch_size, scorer.pool)
        self._build, self._epochs, self._scorer = build, epochs, scorer
        self._imitation = None
        if isinstance(target, Model) and (run := target._course.run) is not None and len(run.table):
            self._imitation = Imitation(target)
            self.seconds = run.table.last("seconds") * len(self._pool) / self._pool.member_count / 2

    def describe(self) -> dict[str, Any]:
        with generators_restored():
            first_weights = _sizes_of_weights(self.fresh())
        model = self.fresh()
        self._check(model)
        course = self._imitation and (self._imitation.rates.tolist(), self._imitation.changes)
        is_seeded = first_weights == _sizes_of_weights(model)
        return {
            "epochs": self._epochs,
            "batch_size": self._batch_size,
            **{name: str(value) for name, value in model._settings().items()},
            "digest of the other settings": _digest_of_settings(model),
            MODEL_DIGEST: digest_of_model(model),
            "digest of the first weights": digest(first_weights) if is_seeded else None,
            "digest of the rates and the callbacks' changes": digest(course),
        }

    def _check(self, model: Model) -> None:
        if self._imitation is not None and (writers := self._target._course.writers_of_weights()):
            raise ValueError(
                f"audit: the callback {writers[0][0]} changed the network while the target "
                "trained, and references from 'build' would lack that, and so understate the "
                "leak. Leave 'build' out; or pass 'train' instead: a function that builds a model, "
                "trains it with such a callback, and returns it."
            )
        again = (self.fresh() for _ in range(_BUILDS_THAT_RULE_OUT_LUCK - 1))
        if self._fits_already(model) and all(map(self._fits_already, again)):
            raise ValueError(
                "audit: 'build' returned a model that is already trained: it fits the members "
                "before any training. To fine-tune from such weights on purpose, pass 'train'."
            )
        self._check_is_like_the_target(model)

    def _check_is_like_the_target(self, model: Model) -> None:
        target, network = self._target, network_of(self._target)
        if isinstance(target, Model) and parts_of(target.train_network, Updater):
            theirs, ours = traits_of(target), traits_of(model)
        elif network is not None and not isinstance(network, WithLossCell):
            theirs, ours = traits_of(network), traits_of(model.predict_network)
            ours |= {name: theirs[name] for name in theirs if name.endswith(".requires_grad")}
        else:
            return
        if differing := differences(theirs, ours):
            told = "; ".join(
                f"{name} is {theirs.get(name)} in the target, and {ours.get(name)} from 'build'"
                for name in differing[:_MOST_NAMED]
            )
            more = len(differing) - _MOST_NAMED
            raise ValueError(
                "audit: 'build' does not set a model up as the target was, so its references "
                f"would understate the leak: {told}{f'; and {more} more' * (more > 0)}. Make "
                "'build' match. To use other references on purpose, pass 'train' instead."
            )

    def trained(self, rows: Plan, after_epoch: AfterEpoch) -> Model:
        model = self.fresh()
        self._check_is_new(model)
        if model.privacy is not None:  # With the target's noise, and without spending its budget.
            like = getattr(self._target, "privacy", None) or model.privacy
            make_private(model, like._for_a_reference(np.random.randint(2**31)))
        self.train(model, rows, [_Reporting(model, after_epoch)])
        return model

    def train(self, model: Model, rows: Plan, callbacks: list[Callback]) -> None:
        """Train a fresh model as the target was trained."""
        # BatchNorm cannot train on a batch of one row.
        leaves_one = self._batch_size > 1 and rows.size() % self._batch_size == 1 < rows.size()
        batches = batched(shuffled(rows, model), self._batch_size, self._pool.padding, leaves_one)
        if self._imitation is not None:
            group = getattr(model.train_network, "accumulate_grad_batches", 1)
            self._imitation.prepare(model, self._epochs * math.ceil(len(batches) / group))
            callbacks = [self._imitation, *callbacks]
        is_known = isinstance(self._target, Model)
        weights = class_weights_of(self._target.train_network) if is_known else None
        model.train(self._epochs, batches, callbacks, class_weight=weights)

    def fresh(self) -> Model:
        if isinstance(model := self._build(), ModelWrapper):
            model._train_like(self._target)
            model = core_of(model)
        if not isinstance(model, Model):
            raise TypeError(
                f"audit: 'build' must return a Model, but returned {checks.describe(model)}. To "
                "train in a loop of your own, pass 'train' instead."
            )
        self._check_is_new(model, remember=False)
        if steps := model._course.steps:
            raise ValueError(
                f"audit: 'build' returned a model that is already trained, for {steps:,} "
                "steps. It must return an untrained one."
            )
        return model

    def _fits_already(self, model: Model) -> bool:
        pool = self._pool
        if not isinstance(pool.task, Classes):
            return False
        sample = np.random.default_rng(0).permutation(pool.member_count)[:_PROBED_MEMBERS]
        loss = self._scorer.outputs(model, "the model from 'build'", sample)["loss"].mean()
        guessing = stats.entropy(np.unique(pool.labels[sample], return_counts=True)[1])
        return bool(loss < _TRAINED_LOSS_SHARE * guessing)


class HandTrained(Recipe):
    argument = "train"

    def __init__(
        self, target: Any, train: Callable[[Dataset], Any], batch_size: int, pool: Pool
    ) -> None:
        super().__init__(target, batch_size, pool)
        self._train = train

    def describe(self) -> dict[str, Any]:
        return {
            "train": getattr(self._train, "__name__", ""),
            "batch_size": self._batch_size,
            "digest of the code": digest_of_code(self._train),
        }

    def trained(self, rows: Plan, after_epoch: AfterEpoch) -> Any:
        data = ReferenceRows(shuffled(rows, self._target), self._batch_size, self._pool.padding)
        try:
            model = self._train(data)
        except (AttributeError, TypeError, RuntimeError) as error:
            error.add_note(
                "Raised in the audit's 'train', which is given a labkit Dataset. For a torch "
                "loop, write: for x, y in data.torch_batches()."
            )
            raise
        if model is None:
            raise TypeError(f"audit: 'train' must return what it trained: {KINDS_OF_MODEL}.")
        model = core_of(model)
        check_model("audit", "the result of train", model)
        self._check_is_new(model)
        return model


class Cloned(Recipe):
    """A scikit-learn model's settings are its recipe."""

    argument = "model"

    def __init__(self, target: Any, pool: Pool) -> None:
        super().__init__(target, 0, pool)

    @staticmethod
    def why_not(target: Any) -> str:
        if not isinstance(target, BaseEstimator):
            return "it is not one of scikit-learn's estimators, which can be cloned"
        settings = target.get_params()
        if any(type(each).__name__ == "FrozenEstimator" for each in (target, *settings.values())):
            return "a part of it was fitted beforehand"
        for name, value in settings.items():
            is_prefit = isinstance(value, str) and value == "prefit"
            if is_prefit or (name.endswith(("prefit", "warm_start")) and value is True):
                return f"its '{name}' shows that it may have been fitted in several calls"
        return ""

    def describe(self) -> dict[str, Any]:
        return {MODELS_OWN: " ".join(self._target.__repr__(N_CHAR_MAX=10_000).split())}

    def trained(self, rows: Plan, after_epoch: AfterEpoch) -> Any:
        model = clone(self._target)
        seeds = [name for name in model.get_params() if name.endswith("random_state")]
        model.set_params(**{name: np.random.randint(2**31) for name in seeds})
        order = np.random.permutation(rows.size())  # Otherwise the members would come first.
        inputs, labels = rows.reader(FIXED_DRAWS)(order)
        given = as_its_inputs(self._target, self._pool, np.asarray(inputs))
        return model.fit(given, self._pool.coding.labels(np.asarray(labels)))


class _Reporting(Callback):
    def __init__(self, model: Model, after_epoch: AfterEpoch) -> None:
        self._model, self._after_epoch = model, after_epoch

    def on_train_epoch_end(self, run_context: RunContext) -> None:
        params = run_context.original_args()
        self._after_epoch(self._model, params.cur_epoch_num, params.epoch_num)


def make_private(model: Model, privacy: DifferentialPrivacy) -> None:
    builder.set_privacy("audit", model.train_network, privacy)
    vars(model).pop("privacy", None)


def digest_of_model(model: Model) -> str:
    return digest(sorted(traits_of(model).items()))


def _sizes_of_weights(model: Model) -> list[str]:
    """Rounded, since the last bits of a draw may depend on the machine."""
    weights = (each._data.cpu().double() for each in model.predict_network.get_parameters())
    return [f"{each.abs().sum():.3g}" for each in weights]


def _digest_of_settings(model: Model) -> str:
    """Cover each part's plain public attributes, and the rates of a schedule."""
    hashed = hashlib.sha256()  # Format 1 has this digest, so it must stay as it is.
    for part in model.train_network.modules():
        plain = {
            name: value
            for name, value in sorted(vars(part).items())
            if not name.startswith("_") and isinstance(value, int | float | str)
        }
        hashed.update(f"{type(part).__name__}{plain}".encode())
        if isinstance(part, RateTable):
            hashed.update(part.learning_rate.asnumpy().tobytes())
    return hashed.hexdigest()[:12]


def _own_parts(model: Any) -> list[Any]:
    """Return what two separately trained models cannot share. A frozen part they can."""
    network = network_of(model)
    if network is None:
        return [model]
    weights: list[torch.Tensor] = [each for each in network.parameters() if each.requires_grad]
    return [network, *weights]
