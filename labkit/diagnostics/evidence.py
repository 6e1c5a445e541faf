"""`Evidence`: all that a rule may go by, as plain values."""

import collections
import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from labkit.diagnostics.facts import EqualUnits, Jump, Mixing, Mode, Pass, Reach, Setup, Update
from labkit.diagnostics.rows.batches import BatchHistory
from labkit.diagnostics.samples import COLUMNS, Sample
from labkit.runs.findings import Finding
from labkit.runs.run import Run
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

SAMPLES_IN_A_ROW = 3
_MOST_LOOKS = 200
_ONE_CLASS_SHARE = 0.995


@dataclasses.dataclass(frozen=True)
class LayerFacts:
    """A layer is a module that holds weights of its own, or has no parts.

    Attributes:
        path: Its attribute path, which is a finding's `layer`.
        label: Its path and its class, for a message.
        left_out: The names of its trainable weights that no optimizer holds.
    """

    path: str
    label: str
    has_weights: bool = True
    is_trainable: bool = True
    has_parts: bool = False
    holds_weighted_parts: bool = False
    left_out: tuple[str, ...] = ()

    @property
    def is_frozen(self) -> bool:
        """Whether it has weights, none of which trains."""
        return self.has_weights and not self.is_trainable


@dataclasses.dataclass(frozen=True, eq=False)
class Observation:
    """One sampled step. A layer goes by its position in `Evidence.layers`.

    `observation[column]` is an array with a value for each layer, and NaN where the figure does not
    apply. The columns are those of a recorder's `frame`, such as "grad_norm" or "update_ratio".

    Attributes:
        order: The layers that ran, in that order.
        dead: For a layer that feeds a ReLU, whether each of its units gave only zeros.
        saturated: For one that feeds a sigmoid or a tanh, the share of outputs at its ends.
        reached: The layers that the backward pass reached, if only with zeros.
        activations: For a layer that feeds one, the name of that function, such as "sigmoid".
        reach: How far back the gradient of a recurrent layer gets, if there is one.
        spare: The layers that only serve one of a module's several outputs, which is not used.
    """

    sample: Sample
    order: list[int]
    dead: dict[int, Array] = dataclasses.field(default_factory=dict)
    saturated: dict[int, float] = dataclasses.field(default_factory=dict)
    reached: set[int] = dataclasses.field(default_factory=set)
    activations: dict[int, str] = dataclasses.field(default_factory=dict)
    reach: Reach | None = None
    spare: set[int] = dataclasses.field(default_factory=set)

    @classmethod
    def of(cls, step: int, **columns: Sequence[float]) -> "Observation":
        """Make one for a rule's test, from a list for each column, with a value for each layer."""
        layers = max(map(len, columns.values()), default=0)
        made = cls(Sample.blank(step, layers), list(range(layers)))
        for name, values in columns.items():
            made[name][:] = values
        return made

    def __getitem__(self, column: str) -> Array:
        return self.sample[checks.one_of("A sample", "column", column, COLUMNS)]

    @property
    def step(self) -> int:
        """The step, counted as in the history."""
        return self.sample.step

    @property
    def sizes(self) -> Array:
        """The root mean square of each layer's outputs."""
        return np.hypot(self["activation_mean"], self["activation_std"])


class Look(NamedTuple):
    """The largest gradient of one step."""

    step: int
    layer: int
    norm: float
    peak_before: float  # The largest norm of any earlier look.
    loss: float


class GradientHistory:
    """What looks at all the gradients have shown. These are more frequent than samples.

    Attributes:
        looks: The latest 200.
        norms: Each layer's latest gradient norm.
        last_flow: For each layer, the number and the step of the latest look with a gradient.
    """

    def __init__(self) -> None:
        self.looks: collections.deque[Look] = collections.deque(maxlen=_MOST_LOOKS)
        self.norms: dict[int, float] = {}
        self.last_flow: dict[int, tuple[int, int]] = {}
        self.first_norm, self.first_loss = 0.0, math.nan
        self._count, self._peak = 0, 0.0

    def __len__(self) -> int:
        return self._count

    def add(self, step: int, norms: dict[int, float], loss: float) -> None:
        """Take note of a step: each layer's gradient norm, by its position."""
        self._count += 1
        self.norms |= norms
        self.last_flow |= {layer: (self._count, step) for layer, norm in norms.items() if norm}
        layer = max(norms, key=norms.__getitem__)
        self.looks.append(Look(step, layer, norms[layer], self._peak, loss))
        self.first_norm, self._peak = self.first_norm or norms[layer], max(self._peak, norms[layer])
        self.first_loss = loss if math.isnan(self.first_loss) else self.first_loss


@dataclasses.dataclass(frozen=True)
class Origin:
    """Where a NaN or an infinity arose. `rules/non_finite.py` lists the places."""

    path: str
    label: str
    place: str
    detail: str = ""


@dataclasses.dataclass(eq=False)
class Evidence:
    """What has been seen of a run so far.

    Attributes:
        run: The run, with its `settings` and its `history`.
        layers: A `LayerFacts` for each layer.
        step: The latest step, counted as in the history.
        samples: An `Observation` for each of the latest three sampled steps, the oldest first.
            Steps with NaN or infinity are left out.
        gradients: A `GradientHistory`.
        origin: Where the first NaN or infinity arose, or None.
        is_never_cleared: Whether a torch loop lets its gradients add up from update to update.
        has_zero_layer: Whether any sample has shown a layer whose weights are all 0.
        is_final: Whether the run has ended.
        findings: What the rules before this one have found.
        setup: Whether the network is torch's, where its batches come from, and the like.
        passes: What the functions of the first traced step, and of the latest ones, have shown.
        updates: The sizes of the first sampled updates, and of the latest ones.
        batches: The labels and the digests of the batches.
        jumps: By their steps, the batches at which the loss jumped.
        equal_units: The layers whose units are all alike.
        mixing: Whether one row's output depends on other rows, once that has been tried.
        validation_modes: The dropout and BatchNorm that were on in a validation, or None if none
            has been seen.
    """

    run: Run = dataclasses.field(default_factory=Run)
    layers: list[LayerFacts] = dataclasses.field(default_factory=list)
    first_step: int = 1
    step: int = 1
    samples: list[Observation] = dataclasses.field(default_factory=list)
    gradients: GradientHistory = dataclasses.field(default_factory=GradientHistory)
    origin: Origin | None = None
    is_never_cleared: bool = False
    has_zero_layer: bool = False
    is_final: bool = False
    findings: list[Finding] = dataclasses.field(default_factory=list)
    setup: Setup = dataclasses.field(default_factory=Setup)
    passes: list[Pass] = dataclasses.field(default_factory=list)
    updates: list[Update] = dataclasses.field(default_factory=list)
    batches: BatchHistory = dataclasses.field(default_factory=BatchHistory)
    jumps: dict[int, Jump] = dataclasses.field(default_factory=dict)
    equal_units: list[EqualUnits] | None = None
    mixing: Mixing | None = None
    validation_modes: list[Mode] | None = None

    def one_class_spell(self) -> tuple[int, Array, Array]:
        """Return the first step, the predictions and the labels of the latest traced batches in
        which next to all rows got the same class."""
        step, predicted, labels = self.step, np.empty(0, int), np.empty(0, int)
        for seen in reversed(self.passes):
            if seen.fit is None or seen.fit.predicted is None or seen.fit.labels is None:
                break
            joined = np.append(predicted, seen.fit.predicted)
            if np.unique(joined, return_counts=True)[1].max() < _ONE_CLASS_SHARE * len(joined):
                break
            step, predicted, labels = seen.step, joined, np.append(labels, seen.fit.labels)
        return step, predicted, labels

    def has_found(self, *kinds: str) -> bool:
        """Tell whether an earlier rule has found one of these."""
        return any(each.kind in kinds for each in self.findings)

    @property
    def has_lasted(self) -> bool:
        """Whether `samples` can show a lasting state: there are three, or no more will come."""
        return len(self.samples) == SAMPLES_IN_A_ROW or (self.is_final and self.origin is None)

    def trained(self, seen: Observation) -> list[int]:
        """Return the layers with a gradient, from the input on, but none around weighted parts."""
        norms, layers = seen["grad_norm"], self.layers
        return [at for at in seen.order if norms[at] >= 0 and not layers[at].holds_weighted_parts]
