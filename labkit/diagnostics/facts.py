"""The plain values that are noted of a pass, an update and a network, for the rules to go by."""

import dataclasses
import math
from typing import NamedTuple

from labkit.runtime.dtypes import Array

MADE_IN_A_CALL = "(new)"  # In place of the attribute that holds unregistered weights.


class Place(NamedTuple):
    """A module: its attribute path, and its name in a message."""

    path: str = ""
    label: str = "the network"


@dataclasses.dataclass(frozen=True)
class Setup:
    """How the run is made, which decides what a remedy can be."""

    is_torch: bool = False  # The network is a torch module.
    source: str = "loop"  # Of the batches: "arrays", "dataset", "loader", "batches" or "loop".
    optimizers: int = 1
    is_inspected: bool = False
    is_trial: bool = False  # A few steps, for `Model.check`.


class Mismatch(NamedTuple):
    """A loss function that was given what it does not expect."""

    loss: str
    activation: str  # That its input came from, or "".
    place: Place
    low: float  # The range of its input; or for a distance, of its targets.
    high: float


class Broadcast(NamedTuple):
    outputs: tuple[int, ...]
    targets: tuple[int, ...]
    result: tuple[int, ...]


class Mode(NamedTuple):
    """A call of dropout or of batch normalisation, at or after something that trains."""

    kind: str  # "dropout" or "BatchNorm".
    place: Place
    is_on: bool
    is_singled_out: bool = False  # It is so whatever the mode of the network.


class Entry(NamedTuple):
    """The sizes of what the first layer with weights was given, and of the network's inputs."""

    place: Place
    size: float  # The median of the rows' root mean squares.
    peak: float
    columns: Array | None  # For a table, each column's median size, and in a second row its peak.


@dataclasses.dataclass
class Fit:
    """How the outputs of one batch meet its labels."""

    loss: float  # The cross-entropy, or the mean squared error.
    of_guessing: float = math.nan  # Of a quantity: that of the batch's mean.
    predicted: Array | None = None  # Of classes.
    labels: Array | None = None


@dataclasses.dataclass
class Pass:
    """What the functions that were called in one step have shown."""

    step: int
    is_training: bool = True  # The mode of what was called.
    losses: list[str] = dataclasses.field(default_factory=list)  # Those that were recognised.
    mismatch: Mismatch | None = None
    broadcast: Broadcast | None = None
    modes: list[Mode] = dataclasses.field(default_factory=list)
    inputs: list[Entry] = dataclasses.field(default_factory=list)
    entry: Entry | None = None  # None also if the network normalises its inputs first.
    unregistered: dict[str, int] = dataclasses.field(default_factory=dict)  # Values, by attribute.
    fit: Fit | None = None


class Reach(NamedTuple):
    """How far along a sequence a recurrent layer's gradient gets."""

    place: Place
    kind: str
    steps: int
    reached: int  # The steps whose gradient is at least a thousandth of the largest.
    faintest: float  # As a share of the largest.


class Update(NamedTuple):
    """A sampled update. Ratios are the size of a weight matrix's change over its own."""

    step: int
    ratio: float = math.nan  # The median one.
    boldness: float = math.nan  # The same, as if no matrix were far smaller than a default one.
    fastest: float = math.nan
    shrinking: float = math.nan  # The median cosine between a change and the way to 0.
    sizes: Array | None = None  # The matrices' norms.
    given: float = math.nan  # The norm of all gradients, as the optimizer got them.
    peak: float = math.nan  # Their largest element.
    computed: float = math.nan  # The norm of what the backward passes gave.
    agreement: float = math.nan  # The cosine between this gradient and the last sample's.
    is_cleared: bool = False  # An optimizer got nothing of what was computed for it.


class EqualUnits(NamedTuple):
    place: Place
    name: str
    units: int
    value: float | None  # If all its weights have the same.
    steps: int  # For which it is known to have lasted.


class Mixing(NamedTuple):
    """The outcome of changing some rows of a batch, with training off."""

    why_untried: str = ""
    place: Place | None = None  # The first layer whose output mixes rows, if any does.
    change: float = 0.0  # Of other rows' outputs, as a share of the change in the rows' own.
    is_time_first: bool = False  # That layer takes its first axis for time.


class Jump(NamedTuple):
    """The batch of a step whose loss was far above those before."""

    rows: int
    ids: Array | None  # Their places in the source.
    odd_rows: Array  # By their places in the batch.
    what: str  # Is odd in those: "inputs" or "targets". Without odd rows, what was looked at.
    size: float
    usual: float
