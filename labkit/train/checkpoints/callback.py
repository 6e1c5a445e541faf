"""`ModelCheckpoint`, and the saver that `resume=` adds."""

import contextlib
import os
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

from labkit.core.cell import Cell
from labkit.core.parameter import Parameter
from labkit.formats.checkpoints import files
from labkit.formats.checkpoints.contents import Contents
from labkit.runtime import checks
from labkit.train.callbacks.base import Callback, CallbackParams, RunContext, is_users
from labkit.train.checkpoints import folders
from labkit.train.checkpoints.config import COUNTERS, CheckpointConfig
from labkit.train.checkpoints.serialization import values_of, with_appended
from labkit.train.context import TrainContext
from labkit.train.state import changing_parameters

_OWNER = "ModelCheckpoint"
_RESUME_SECONDS = 60


class ModelCheckpoint(Callback):
    """Save `<prefix>-<epoch>_<step in epoch>.ckpt` as `config` says, and when the run ends.

    A prefix that the folder holds already becomes `<prefix>_1`, then `_2`, so that nothing is
    overwritten. An old file is removed only once a new one is safely on the disk. Of ranks that
    train one network and would write the same files, only the first does.

    Args:
        prefix, directory: Either may be a function of the run's state; a function's prefix is the
            whole name. The folder defaults to the current one.
    """

    _saves_the_run, _is_rewound = True, False
    _is_silent = False  # Another rank writes these files.
    _has_own_folder = False  # Another rank writes files of the same names, with other weights.
    _target: tuple[str, str]

    def __init__(
        self,
        prefix: str | Callable[[CallbackParams], str] = "CKP",
        directory: str | os.PathLike[str] | Callable[[CallbackParams], str] | None = None,
        config: CheckpointConfig | None = None,
    ) -> None:
        self._prefixes: dict[Path, str] = {}  # As it is spelled in each folder.
        self._prefix = prefix if callable(prefix) else _checked_prefix(prefix)
        self._directory: Any = directory if callable(directory) else _as_folder(directory)
        self._config = CheckpointConfig() if config is None else config
        checks.instance(_OWNER, "config", self._config, CheckpointConfig)
        self._kept: dict[Path, float] = {}  # With the time at which each was saved.
        self._saved_step, self._saved_epoch, self._saved_time = 0, 0, time.monotonic()
        self._context: RunContext | None = None
        self._is_for_resuming = self._is_automatic = False

    @property
    def latest_ckpt_file_name(self) -> str:
        return str(next(reversed(self._kept), ""))

    def on_train_begin(self, run_context: RunContext) -> None:
        params = run_context.original_args()
        self._context = run_context
        self._saved_step, self._saved_time = params.get("cur_step_num", 0), time.monotonic()
        if not (isinstance(run_context, TrainContext) and run_context.checkpointer.is_shared):
            self._is_silent, self._has_own_folder = False, True
        if not callable(self._directory):
            folders.prepare(self._folder(params))
        if (params.get("cur_epoch_num") or 1) <= self._saved_epoch:  # Names would come again.
            self._prefixes, self._kept = {}, {}
        self.begin(run_context)

    def step_end(self, run_context: RunContext) -> None:
        params, config = run_context.original_args(), self._config
        if every := config.save_checkpoint_steps:
            is_due = params.cur_step_num // every > self._saved_step // every
        else:
            seconds = config.save_checkpoint_seconds
            is_due = bool(seconds and time.monotonic() - self._saved_time >= seconds)
        if is_due:
            self._save(run_context)

    def end(self, run_context: RunContext) -> None:
        self._save(run_context)

    def __exit__(self, *exception: object) -> None:
        context, self._context = self._context, None
        if exception[0] is not None and context is not None and self._config.exception_save:
            params = context.original_args()
            # The other ranks may be in the middle of a step, and unable to give their slices.
            if self._is_silent or any(each.sliced for each in _parameters_of(params)):
                return
            with contextlib.suppress(OSError):  # The first error is the one to see.
                path = self._path(context)
                marked = path.with_stem(f"{path.stem}_breakpoint")
                files.write(marked, Contents(self._values(params)), self._config.crc_check)

    def _before_stopping(self, run_context: RunContext) -> None:
        self._save(run_context)

    def _before_ending(self, run_context: RunContext) -> None:
        if self._is_for_resuming:  # A longer run must go on from the last weights, not the best.
            self._save(run_context)

    def _save(self, context: RunContext) -> None:
        params = context.original_args()
        if params.get("mode", "train") != "train" or params.cur_step_num == self._saved_step:
            return
        if self._is_silent or (isinstance(context, TrainContext) and not _is_worth_saving(context)):
            return
        contents = Contents(self._values(params))
        is_whole = self._config.saved_network is None or self._is_for_resuming
        if isinstance(context, TrainContext) and is_whole:
            contents.private = context.checkpointer.private_values(
                contents.values, self._is_automatic
            )
        path = self._path(context)
        files.write(path, contents, self._config.crc_check)
        self._saved_step, self._saved_epoch = params.cur_step_num, params.cur_epoch_num
        self._kept.pop(path, None)
        self._kept[path] = self._saved_time = time.monotonic()
        if isinstance(context, TrainContext) and self._is_for_resuming:
            context.checkpointer.latest_resumable = self._saved_step, self._saved_time
        self._prune()

    def _values(self, params: CallbackParams) -> dict[str, Any]:
        config = self._config
        network = params.train_network if config.saved_network is None else config.saved_network
        counts = dict(zip(COUNTERS, (params.cur_epoch_num, params.cur_step_num), strict=True))
        appended = {
            name: value + counts[name] if name in counts else value
            for name, value in config.append_dict.items()
        }
        return with_appended(_OWNER, values_of(_OWNER, network), appended)

    def _folder(self, params: CallbackParams) -> Path:
        folder = (
            _as_folder(self._directory(params)) if callable(self._directory) else self._directory
        )
        return folders.own_within(folder) if self._has_own_folder else folder

    def _path(self, context: RunContext) -> Path:
        params = context.original_args()
        folder = self._folder(params)
        folder.mkdir(parents=True, exist_ok=True)
        if callable(self._prefix):
            return folder / f"{_checked_prefix(self._prefix(params))}.{self._config.format}"
        if isinstance(context, TrainContext):
            step = context.epochs.position.steps_in_epoch
        else:
            step = (params.cur_step_num - 1) % params.batch_num + 1
        if folder not in self._prefixes:  # As late as this, to see the files of other savers too.
            self._prefixes[folder] = folders.unused_prefix(folder, self._prefix)
        return (
            folder / f"{self._prefixes[folder]}-{params.cur_epoch_num}_{step}.{self._config.format}"
        )

    def _prune(self) -> None:
        paths, times = list(self._kept), list(self._kept.values())
        if self._config.keep_checkpoint_max:
            surplus = paths[: -self._config.keep_checkpoint_max]
        else:  # The one before the newest stays if it opened a new span.
            span = 60 * (self._config.keep_checkpoint_per_n_minutes or 0)
            surplus = paths[-2:-1] if len(paths) > 2 and times[-2] - times[-3] < span else []
        for path in surplus:
            path.unlink(missing_ok=True)
            del self._kept[path]


class ResumeSaver(ModelCheckpoint):
    """Sees to it that at most a minute is lost, and keeps the last two files that it saved for it.

    Unless the user saves to the folder too, it also saves after each epoch.
    """

    _hears_every_step = True

    def __init__(self, folder: Path, is_alone: bool) -> None:
        super().__init__("resume", folder, CheckpointConfig(0, _RESUME_SECONDS, 2))
        self._is_alone = is_alone
        self._is_for_resuming = self._is_automatic = True

    def begin(self, run_context: RunContext) -> None:
        assert isinstance(run_context, TrainContext)
        self._checkpointer, self._base = run_context.checkpointer, run_context.course.base
        folder = self._folder(run_context.original_args())
        earlier = folders.automatic_checkpoints(folder, self._checkpointer.stamp.run)
        self._kept = dict.fromkeys(earlier, 0.0)
        if earlier:
            self._prefixes[folder] = earlier[-1].name.rpartition("-")[0]

    def step_end(self, run_context: RunContext) -> None:
        if time.monotonic() - self._checkpointer.latest_resumable[1] >= _RESUME_SECONDS:
            self._save(run_context)

    def epoch_end(self, run_context: RunContext) -> None:
        if self._is_alone:
            self._save(run_context)

    def _save(self, context: RunContext) -> None:
        self._saved_step = self._checkpointer.latest_resumable[0]
        super()._save(context)

    def _values(self, params: CallbackParams) -> dict[str, Any]:
        left_out = self._base.left_out(changing_parameters(params.train_network))
        return {n: each for n, each in super()._values(params).items() if n not in left_out}


def with_savers(callbacks: list[Callback], folder: Path | None) -> list[Callback]:
    """Put the savers last, so that a checkpoint holds what the other callbacks did at its step.

    Without `resume=`, a program's own callbacks keep their place: they may read the new file.
    """
    savers = [each for each in callbacks if isinstance(each, ModelCheckpoint)]
    others = [each for each in callbacks if each not in savers]
    for saver in savers:
        saver._is_for_resuming = saver._directory == folder
    if folder is not None:
        savers.append(ResumeSaver(folder, not any(saver._is_for_resuming for saver in savers)))
    later = callbacks[callbacks.index(savers[0]) :] if savers and folder is None else []
    if any(each in others and is_users(each) for each in later):
        return callbacks
    return [*others, *savers]


def _parameters_of(params: CallbackParams) -> list[Parameter]:
    network = params.get("train_network")
    return list(network.get_parameters()) if isinstance(network, Cell) else []


def _is_worth_saving(run: TrainContext) -> bool:
    """A checkpoint of NaN would push out a good one."""
    if run.guard.will_stop():
        return False
    if run.guard.has_finite_weights():
        return True
    warnings.warn("No checkpoint is saved, because some weights are not finite.", stacklevel=2)
    return False


def _checked_prefix(prefix: Any) -> str:
    if not isinstance(prefix, str) or "/" in prefix or os.sep in prefix:
        raise ValueError(checks.complaint(_OWNER, "prefix", "a string without '/'", prefix))
    return prefix


def _as_folder(directory: Any) -> Path:
    return checks.path(_OWNER, "directory", "." if directory is None else directory).resolve()
