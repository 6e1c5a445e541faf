"""Messages on standard error. The environment variable `GLOG_v` sets the least level shown."""

from labkit.runtime.log import critical, debug, error, get_level, get_log_config, info, warning

__all__ = ["critical", "debug", "error", "get_level", "get_log_config", "info", "warning"]
