"""What labkit has of MindArmour."""

import functools
import logging
from typing import Any

from labkit.privacy import MembershipInference
from labkit.privacy.armour.mechanisms import (
    AdaClippingWithGaussianRandom,
    ClipMechanismsFactory,
    NoiseAdaGaussianRandom,
    NoiseGaussianRandom,
    NoiseMechanismsFactory,
)
from labkit.privacy.armour.model import DPModel, DPOptimizerClassFactory
from labkit.privacy.armour.monitors import PrivacyMonitorFactory, RDPMonitor, ZCDPMonitor
from labkit.runtime.log import logger_named

__all__ = [
    "AdaClippingWithGaussianRandom",
    "ClipMechanismsFactory",
    "DPModel",
    "DPOptimizerClassFactory",
    "LogUtil",
    "MembershipInference",
    "NoiseAdaGaussianRandom",
    "NoiseGaussianRandom",
    "NoiseMechanismsFactory",
    "PrivacyMonitorFactory",
    "RDPMonitor",
    "ZCDPMonitor",
]


class LogUtil:
    """The logger of MindArmour's examples. Each message comes after a tag."""

    def __init__(self) -> None:
        self._logger = logger_named("MindArmour", logging.WARNING)

    @staticmethod
    @functools.cache
    def get_instance() -> "LogUtil":
        return LogUtil()

    def set_level(self, level: int | str) -> None:
        self._logger.setLevel(level)

    def add_handler(self, handler: logging.Handler) -> None:
        if not isinstance(handler, logging.Handler):
            raise ValueError(f"LogUtil.add_handler needs a logging.Handler, but got {handler!r}.")
        self._logger.addHandler(handler)

    def _log(self, level: int, tag: str, msg: str, *args: Any) -> None:
        self._logger.log(level, "[%s] %s", tag, msg % args if args else msg, stacklevel=2)

    debug = functools.partialmethod(_log, logging.DEBUG)
    info = functools.partialmethod(_log, logging.INFO)
    warn = functools.partialmethod(_log, logging.WARNING)
    error = functools.partialmethod(_log, logging.ERROR)
