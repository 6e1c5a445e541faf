"""Stands in for `pickle`, to send functions and classes that no module holds."""

import marshal
import types
from typing import Any

import cloudpickle


class Pickler(cloudpickle.Pickler):
    def reducer_override(self, obj: Any) -> Any:
        # cloudpickle would drop the name of the cell or the file, which a traceback needs.
        if isinstance(obj, types.CodeType):
            return marshal.loads, (marshal.dumps(obj),)
        return super().reducer_override(obj)
