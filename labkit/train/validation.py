"""Evaluating between the epochs of a run."""

from collections.abc import Callable, Container
from typing import Any

from labkit.core.modes import modes_kept
from labkit.train.callbacks.base import Callback, Listeners, RunContext
from labkit.train.data.feeds import Feed
from labkit.train.evaluation import Evaluator, evaluation_feed
from labkit.train.run import TrainingRun


def validation(
    run: TrainingRun,
    evaluator: Evaluator | None,
    epochs: Container[int],
    batch_size: int | None,
    new_context: Callable[[list[Callback], Any, Feed], RunContext],
) -> Callable[[int], None]:
    """Return what the loop calls after each epoch."""
    params = run.original_args()
    data = params.valid_dataset
    if data is None:
        return lambda epoch: None
    if evaluator is None:
        raise ValueError("Model: validation needs a 'loss_fn' or an 'eval_network'.")
    feed = evaluation_feed(data, evaluator.network, batch_size)
    listeners = Listeners(params.list_callback, "eval", plain_names=False)

    def validate(epoch: int) -> None:
        if epoch not in epochs:
            return
        context = new_context(params.list_callback, data, feed)
        with modes_kept(params.train_network):
            result = evaluator.run(feed, listeners, context, run.get_stop_requested, True)
        if context.get_stop_requested():
            run.request_stop()
        if result is not None and result.is_whole:
            params.metrics = result.metrics
            params.eval_results = result.for_callbacks()
            run.log.add_evaluation(result.for_history())

    return validate
