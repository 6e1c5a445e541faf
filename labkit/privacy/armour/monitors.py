"""MindArmour's callbacks that print ε, with Opacus's accountant."""

import bisect
import collections
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from labkit.privacy.armour.mechanisms import DECAYS, decayed
from labkit.privacy.dp_sgd.ledger import Kind, Steps, accountants
from labkit.runtime import checks
from labkit.train.callbacks.base import Callback, RunContext

_MOST_EPOCHS = 10_000


class RDPMonitor(Callback):
    """Prints ε at `target_delta`, or δ at `target_eps`, by Rényi differential privacy.

    For a private model it prints what has really been spent. The arguments that describe the
    training serve `max_epoch_suggest`, and models that add their own noise.

    Args:
        max_eps, max_delta: The budget for `max_epoch_suggest`.
        orders: Those of the Rényi divergences to try.
        per_print_times: Print after every so many steps; with `dataset_sink_mode`, once an epoch.
    """

    def __init__(
        self,
        num_samples: int,
        batch_size: int,
        initial_noise_multiplier: float = 1.5,
        max_eps: float | None = 10.0,
        target_delta: float | None = 1e-3,
        max_delta: float | None = None,
        target_eps: float | None = None,
        orders: Sequence[float] | None = None,
        noise_decay_mode: str | None = "Time",
        noise_decay_rate: float = 6e-4,
        per_print_times: int = 50,
        dataset_sink_mode: bool = False,
    ) -> None:
        self._owner = owner = type(self).__name__
        rows = checks.integer(owner, "num_samples", num_samples, 2)
        size = checks.integer(owner, "batch_size", batch_size, 1, rows - 1)
        self._rate, self._steps_in_epoch = size / rows, rows // size
        positive = functools.partial(checks.number, owner, above=0)
        self._noise = positive("initial_noise_multiplier", initial_noise_multiplier)
        if (target_eps is None) == (target_delta is None):
            raise ValueError(f"{owner} needs either 'target_delta' or 'target_eps', and not both.")
        self._epsilon = None if target_eps is None else positive("target_eps", target_eps)
        self._delta = None if target_delta is None else positive("target_delta", target_delta)
        self._most = (
            None if max_eps is None else positive("max_eps", max_eps),
            None if max_delta is None else positive("max_delta", max_delta, below=1),
        )
        self._orders = None if orders is None else [positive("orders", n, above=1) for n in orders]
        if noise_decay_mode is not None:
            checks.one_of(owner, "noise_decay_mode", noise_decay_mode, DECAYS)
            positive("noise_decay_rate", noise_decay_rate, below=1)
        self._decay = noise_decay_mode, noise_decay_rate
        self._period = checks.integer(owner, "per_print_times", per_print_times, 1)
        if checks.boolean(owner, "dataset_sink_mode", dataset_sink_mode):
            self._period = self._steps_in_epoch

    def max_epoch_suggest(self) -> int:
        """Return how many epochs stay within `max_eps`, or with `target_eps` within `max_delta`."""
        which = int(self._delta is None)
        if (most := self._most[which]) is None:
            raise ValueError(f"{self._owner} needs '{('max_eps', 'max_delta')[which]}' for that.")

        def after(epochs: int) -> float:
            return self._spent(self._described(epochs * self._steps_in_epoch))[which]

        return bisect.bisect(range(1, _MOST_EPOCHS + 1), most, key=after)

    def step_end(self, run_context: RunContext) -> None:
        """Print, if that is due."""
        params = run_context.original_args()
        if (step := params.cur_step_num) % self._period == 0:
            private = getattr(params.train_network, "_private", None)
            steps = self._described(step) if private is None else private.privacy._ledger.steps
            epsilon, delta = self._spent(steps)
            place = f"epoch: {params.cur_epoch_num} step: {(step - 1) % params.batch_num + 1}"
            print(f"{place}, delta is {delta}, eps is {epsilon}")

    def _described(self, steps: int) -> Steps:
        """Count the steps of each noise. It only falls, so each run of them is found by halving."""
        counts: collections.Counter[Kind] = collections.Counter()
        while (first := counts.total()) < steps:
            share = decayed(*self._decay, first)
            length = bisect.bisect(
                range(first, steps), -share, key=lambda t: -decayed(*self._decay, t)
            )
            counts[Kind(self._noise * share, self._rate)] = length
        return counts

    def _spent(self, steps: Steps) -> tuple[float, float]:
        with accountants() as opacus:
            orders = tuple(self._orders or opacus.RDPAccountant.DEFAULT_ALPHAS)
            total = np.sum([count * _divergences(kind, orders) for kind, count in steps.items()], 0)
            spent = opacus.analysis.rdp.get_privacy_spent
            if self._delta is not None:
                return float(spent(orders=orders, rdp=total, delta=self._delta)[0]), self._delta
            assert self._epsilon is not None
            # Opacus gives ε for a δ, and that falls as δ grows.
            deltas = np.geomspace(1e-300, 1, 100_000)
            at = bisect.bisect_left(
                deltas, -self._epsilon, key=lambda d: -spent(orders=orders, rdp=total, delta=d)[0]
            )
            return self._epsilon, float(deltas[min(at, len(deltas) - 1)])


class ZCDPMonitor(RDPMonitor):
    """It prints the ε of `RDPMonitor`, since zero-concentrated privacy gains none by sampling."""

    def __init__(
        self,
        num_samples: int,
        batch_size: int,
        initial_noise_multiplier: float = 1.5,
        max_eps: float = 10.0,
        target_delta: float = 1e-3,
        *args: Any,
        **kwargs: Any,
    ) -> None:
        shared = num_samples, batch_size, initial_noise_multiplier, max_eps, target_delta
        super().__init__(*shared, None, None, None, *args, **kwargs)


class PrivacyMonitorFactory:
    """Makes the callback that prints ε."""

    @staticmethod
    def create(policy: str, *args: Any, **kwargs: Any) -> RDPMonitor:
        """`policy` is "rdp" or "zcdp". The rest goes to `RDPMonitor` or `ZCDPMonitor`."""
        kinds = {"rdp": RDPMonitor, "zcdp": ZCDPMonitor}
        checks.one_of("PrivacyMonitorFactory", "policy", policy, kinds)
        return kinds[policy](*args, **kwargs)


@functools.lru_cache(4096)
def _divergences(kind: Kind, orders: tuple[float, ...]) -> Any:
    with accountants() as opacus:
        compute = opacus.analysis.rdp.compute_rdp
        return compute(q=kind.rate, noise_multiplier=kind.noise, steps=1, orders=orders)
