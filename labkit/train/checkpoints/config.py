"""`CheckpointConfig`."""

from typing import Any

import torch

from labkit.formats.checkpoints import files
from labkit.runtime import checks
from labkit.runtime.pitfalls import refuse
from labkit.train.checkpoints.serialization import check_options, with_appended

COUNTERS = ("epoch_num", "step_num")
_OWNER = "CheckpointConfig"


class CheckpointConfig:
    """When `ModelCheckpoint` saves, what, and which files it keeps.

    Args:
        save_checkpoint_steps, save_checkpoint_seconds: Save after so many. As in MindSpore the
            steps win, so set them to 0 or None to go by the clock.
        keep_checkpoint_max, keep_checkpoint_per_n_minutes: Keep the newest files, or one for each
            such span and the newest. The first wins, in the same way.
        saved_network: Save only this, in place of the whole step with its optimizer.
        append_info: A list of `"epoch_num"`, `"step_num"` and one dict of further values. Either
            name in the dict is a number to count on from.
        exception_save: If training fails, save `<name>_breakpoint.ckpt`.
    """

    def __init__(
        self,
        save_checkpoint_steps: int | None = 1,
        save_checkpoint_seconds: int | None = 0,
        keep_checkpoint_max: int | None = 5,
        keep_checkpoint_per_n_minutes: int | None = 0,
        integrated_save: bool = True,
        async_save: bool | str = False,
        saved_network: torch.nn.Module | None = None,
        append_info: list[Any] | None = None,
        enc_key: None = None,
        enc_mode: str = "AES-GCM",
        exception_save: bool = False,
        crc_check: bool = False,
        remove_redundancy: bool = False,
        format: str = "ckpt",
    ) -> None:
        check_options(_OWNER, integrated_save, async_save, enc_key, enc_mode, crc_check)
        checks.unsupported(_OWNER, remove_redundancy=remove_redundancy or None)
        steps = _count("save_checkpoint_steps", save_checkpoint_steps)
        seconds = _count("save_checkpoint_seconds", save_checkpoint_seconds)
        most = _count("keep_checkpoint_max", keep_checkpoint_max)
        minutes = _count("keep_checkpoint_per_n_minutes", keep_checkpoint_per_n_minutes)
        if not (steps or seconds or most or minutes):
            raise ValueError(f"{_OWNER}: the steps, seconds, max and minutes cannot all be 0.")
        self.save_checkpoint_steps = steps
        self.save_checkpoint_seconds = None if steps else seconds
        self.keep_checkpoint_max = most or (0 if minutes else 1)
        self.keep_checkpoint_per_n_minutes = None if most else minutes
        for given, loser, winner in (
            (steps and seconds, "save_checkpoint_seconds", "save_checkpoint_steps"),
            (most and minutes, "keep_checkpoint_per_n_minutes", "keep_checkpoint_max"),
        ):
            if given:
                refuse(f"{_OWNER}: '{loser}' has no effect unless '{winner}' is 0.")
        if saved_network is not None:
            checks.instance(_OWNER, "saved_network", saved_network, torch.nn.Module, "a Cell")
        self.saved_network = saved_network
        self.append_dict = _as_dict(append_info)
        self.integrated_save, self.async_save = integrated_save, async_save
        self.enc_key, self.enc_mode, self.crc_check = enc_key, enc_mode, crc_check
        self.remove_redundancy = False
        self.exception_save = checks.boolean(_OWNER, "exception_save", exception_save)
        self.format = checks.one_of(_OWNER, "format", format, files.FORMATS)

    def get_checkpoint_policy(self) -> dict[str, Any]:
        names = ("save_checkpoint_steps", "save_checkpoint_seconds", "keep_checkpoint_max")
        return {
            n: getattr(self, n) for n in (*names, "keep_checkpoint_per_n_minutes", "saved_network")
        }


def _count(name: str, value: int | None) -> int:
    return 0 if value is None else checks.integer(_OWNER, name, value, 0)


def _as_dict(append_info: Any) -> dict[str, Any]:
    if append_info is None:
        return {}
    listed = checks.instance(_OWNER, "append_info", append_info, list)
    dicts = [item for item in listed if isinstance(item, dict)]
    names = [item for item in listed if not isinstance(item, dict)]
    if len(dicts) > 1 or not all(isinstance(name, str) and name in COUNTERS for name in names):
        expected = "a list of 'epoch_num', 'step_num' and at most one dict"
        raise TypeError(checks.complaint(_OWNER, "append_info", expected, append_info))
    appended = dict.fromkeys(names, 0) | (dicts[0] if dicts else {})
    with_appended(_OWNER, {}, appended)
    return appended
