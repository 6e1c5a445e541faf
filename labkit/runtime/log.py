"""Messages on standard error, through the logger `labkit`.

As in MindSpore, `GLOG_v` sets the least level shown: 0 debug, 1 info, 2 warning (the default),
3 error, 4 critical.
"""

import functools
import logging
import os
import sys
from collections.abc import Callable
from typing import Any

from labkit.runtime import checks

_LEVELS = {str(i): logging.DEBUG + 10 * i for i in range(5)}


class _ToStandardError(logging.Handler):
    """Looks the stream up each time, since notebooks and tests replace it."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            print(self.format(record), file=sys.stderr, flush=True)
        except Exception:
            self.handleError(record)


@functools.cache
def _logger() -> logging.Logger:
    level = checks.one_of("log", "GLOG_v", os.environ.get("GLOG_v", "2"), _LEVELS)  # noqa: SIM112
    return logger_named("labkit", _LEVELS[level])


@functools.cache
def logger_named(name: str, level: int) -> logging.Logger:
    logger, handler = logging.getLogger(name), _ToStandardError()
    logger.setLevel(level)
    layout = "[%(levelname)s] %(asctime)s [%(filename)s:%(lineno)d] %(message)s"
    handler.setFormatter(logging.Formatter(layout))
    logger.addHandler(handler)
    logger.propagate = False
    return logger


def _at(level: int) -> Callable[..., None]:
    def write(msg: Any, *args: Any, **kwargs: Any) -> None:
        """Log a message, in which `args` fill the % fields."""
        _logger().log(level, msg, *args, **{"stacklevel": 2, **kwargs})

    return write


debug, info, warning, error, critical = map(_at, _LEVELS.values())


def get_level() -> str:
    """Return the least level shown, as `GLOG_v` would give it."""
    return str(min(max(_logger().level // 10 - 1, 0), 4))


def get_log_config() -> dict[str, str]:
    """Return the settings, under the names of their environment variables."""
    return {"GLOG_v": get_level(), "GLOG_logtostderr": "1"}
