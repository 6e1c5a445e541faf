"""`DifferentialPrivacy`: the settings of private training, and what has been spent."""

import bisect
import collections
import copy
from typing import Any, Self

import numpy as np
import torch

from labkit.core.state import Copier
from labkit.formats.checkpoints.contents import NewerFormatError
from labkit.privacy.dp_sgd.ledger import FORMAT, Kind, Ledger, epsilon_of, noise_for
from labkit.privacy.dp_sgd.sampling import PoissonFeed
from labkit.privacy.dp_sgd.training import DpSgd
from labkit.runtime import checks
from labkit.train.step.privacy import Privacy
from labkit.train.step.train_step import TrainOneStepCell

_OWNER = "DifferentialPrivacy"


class DifferentialPrivacy(Privacy):
    """Trains a `Model` so that its weights reveal little about any one row.

    Each step draws its rows at random, clips each row's gradient, and adds Gaussian noise to their
    sum. Adding or removing one row then changes the chance of any outcome by a factor of at most
    e^ε, except with the chance δ. Models that share one of these objects share its budget.

    Args:
        epsilon: The budget. The noise is chosen so that the first call of `train` or `fit` uses it
            up, and training past it is refused.
        delta: Choose it well below 1 / rows.
        clip: The largest norm of one row's gradient.
        noise: Instead of `epsilon`: the noise's standard deviation, as a multiple of `clip`.
        epochs: With `epsilon`: spread the budget over so many epochs, in several calls.
        seed: Makes the sampling and the noise repeatable, and voids the guarantee against anyone
            who can guess it. By default both come from the system's entropy, whatever `set_seed`
            was given.

    >>> from labkit import Model, nn
    >>> x, net = np.random.randn(1000, 2), nn.Dense(2, 2)
    >>> private = DifferentialPrivacy(epsilon=3, delta=1e-5, clip=1.0)
    >>> model = Model(net, nn.CrossEntropyLoss(), nn.SGD(net.trainable_params()), privacy=private)
    >>> model.train(2, (x, (x[:, 0] > 0).astype(int)), batch_size=100)
    >>> round(model.privacy.epsilon, 1)
    3.0
    """

    _parts_of_a_batch = 1

    def __init__(
        self,
        epsilon: float | None = None,
        delta: float = 1e-5,
        clip: float = 1.0,
        *,
        noise: float | None = None,
        epochs: int | None = None,
        seed: int | None = None,
    ) -> None:
        if (epsilon is None) == (noise is None):
            raise ValueError(f"{_OWNER} needs either 'epsilon' or 'noise', and not both.")
        if epochs is not None and epsilon is None:
            raise ValueError(f"{_OWNER}: 'epochs' spreads a budget, so it needs 'epsilon'.")
        self._budget = (
            None if epsilon is None else checks.number(_OWNER, "epsilon", epsilon, above=0)
        )
        self._noise = None if noise is None else checks.number(_OWNER, "noise", noise, above=0)
        self._delta = checks.number(_OWNER, "delta", delta, above=0, below=1)
        self._clip = checks.number(_OWNER, "clip", clip, above=0)
        self._epochs = None if epochs is None else checks.integer(_OWNER, "epochs", epochs, 1)
        self._seed = None if seed is None else checks.integer(_OWNER, "seed", seed, 0)
        self._ledger = Ledger()

    @property
    def epsilon(self) -> float:
        """What has been spent so far, at `delta`."""
        return epsilon_of(self._ledger.steps, self._delta)

    @property
    def budget(self) -> float | None:
        """The `epsilon` that was given."""
        return self._budget

    @property
    def delta(self) -> float:
        return self._delta

    @property
    def clip(self) -> float:
        return self._clip

    @property
    def noise(self) -> float | None:
        """With a budget, it is None until training begins."""
        return self._noise

    @property
    def steps(self) -> int:
        """How many steps have been paid for, including any that were rewound."""
        return len(self._ledger)

    def __repr__(self) -> str:
        budget = "" if self._budget is None else f" of {self._budget:g}"
        noise = "not chosen yet" if self._noise is None else f"{self._noise:.3g}"
        return (
            f"{_OWNER}(ε = {self.epsilon:.3g}{budget} spent in {self.steps:,} steps, "
            f"δ = {self._delta:g}, clip {self._clip:g}, noise {noise})"
        )

    def capture(self, copier: Copier) -> dict[str, Any]:
        """For checkpoints. They hold no seed, and no state of a generator."""
        return {"format": FORMAT, "noise": self._noise, "steps": self._ledger.entries()}

    def restore(self, state: dict[str, Any]) -> None:
        """Going back refunds nothing: the steps that were taken since stay counted."""
        if state["format"] > FORMAT:
            raise NewerFormatError("This private run was saved by a newer labkit. Upgrade labkit.")
        self._ledger.take_in(state["steps"])
        self._noise = self._noise or state["noise"]

    def _training(self, step: TrainOneStepCell) -> DpSgd:
        return DpSgd(self, step)

    def _settings(self) -> dict[str, Any]:
        chosen = {"dp_noise": self._noise} if self._budget is None else {"dp_epsilon": self._budget}
        return chosen | {"dp_delta": self._delta, "dp_clip": self._clip}

    def _for_a_reference(self, seed: int | None) -> Self:
        """Return the same mechanism, with no budget and a count of its own."""
        twin = copy.copy(self)
        twin._begin_anew()
        twin._seed = seed
        if self._noise is not None:
            twin._budget = twin._epochs = None
        return twin

    def _begin_anew(self) -> None:
        self._ledger = Ledger()

    def _allow(self, rate: float, steps: int, steps_in_epoch: int) -> None:
        """Settle the noise, and refuse a run that would overspend."""
        if self._budget is None:
            return
        if self._noise is None:
            planned = steps if self._epochs is None else self._epochs * steps_in_epoch
            self._noise = noise_for(self._budget, self._delta, rate, planned)
        kind, spent = Kind(self._noise, rate), self._ledger.steps

        def after(more: int) -> float:
            return epsilon_of(spent + collections.Counter({kind: more}), self._delta)

        if steps and after(steps) > self._budget:
            left = bisect.bisect(range(1, steps), self._budget, key=after) // steps_in_epoch
            raise ValueError(
                f"{_OWNER}: {steps:,} more steps would take ε from {self.epsilon:.3g} to "
                f"{after(steps):.3g}, past the budget of {self._budget:g}. What is left pays for "
                f"{left} whole epoch{'s' * (left != 1)}. From the start, give as 'epochs' those "
                "of all calls together; to train on without a limit, give 'noise' in place of "
                "'epsilon'."
            )

    def _noise_and_clip(self) -> tuple[float, float]:
        assert self._noise is not None
        return self._noise, self._clip

    def _spend(self, feed: PoissonFeed, norms: torch.Tensor, random: np.random.Generator) -> None:
        self._ledger.add(Kind(self._noise_and_clip()[0], feed.rate))
