"""The columns to take from TFRecord files, with their types and shapes."""

import dataclasses
import itertools
import json
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from labkit.dataset.arguments import as_array_dtype
from labkit.dataset.blocks import Column, to_column
from labkit.formats.tfrecord import MOST_RECORD_BYTES, Feature
from labkit.runtime import checks
from labkit.runtime.dtypes import Array

_STRING = "string"


@dataclasses.dataclass(frozen=True)
class SchemaColumn:
    name: str
    type: str
    shape: tuple[int, ...] | None  # None gives a vector of any length.

    def convert(self, feature: Feature) -> Array:
        values = self._from_bytes(feature) if isinstance(feature, list) else self._cast(feature)
        if self.shape is None:
            return values
        known = math.prod(length for length in self.shape if length != -1)
        if values.size % known if -1 in self.shape else values.size != known:
            raise ValueError(
                f"'{self.name}' has {values.size} values, which do not fit {list(self.shape)}"
            )
        return values.reshape(self.shape)

    def convert_all(self, features: list[Any]) -> Column:
        """Convert the features of many records: in one piece, if they are alike."""
        first, count = features[0], len(features)
        kinds = {(getattr(each, "dtype", None), len(each)) for each in features}
        is_bytes = isinstance(first, list)
        if len(kinds) > 1 or self.type == _STRING or not len(first):
            return to_column([self.convert(each) for each in features])
        if is_bytes and len({len(item) for each in features for item in each}) > 1:
            return to_column([self.convert(each) for each in features])
        row = self.convert(first)  # It has the checks that all alike would pass.
        if is_bytes:
            values = np.frombuffer(bytearray().join(itertools.chain(*features)), self.type)
        else:
            values = self._cast(np.concatenate(features))
        return values.reshape(count, *row.shape)

    def _from_bytes(self, items: list[bytes]) -> Array:
        if self.type == _STRING:
            try:
                return np.array([item.decode() for item in items], str)
            except UnicodeDecodeError:
                raise ValueError(f"'{self.name}' is not UTF-8 text; read it as uint8") from None
        if self.type not in ("uint8", "int8"):
            raise ValueError(
                f"'{self.name}' holds bytes, which are uint8 or string, not {self.type}"
            )
        # As in MindSpore, several strings are padded with spaces to the longest.
        longest = max(map(len, items), default=0)
        if longest * len(items) > MOST_RECORD_BYTES:
            raise ValueError(f"'{self.name}' is too large with its strings padded to one length")
        return np.frombuffer(bytearray().join(item.ljust(longest) for item in items), self.type)

    def _cast(self, values: Array) -> Array:
        if self.type == _STRING:
            if values.size:
                raise ValueError(f"'{self.name}' holds numbers, not strings")
            return values.astype(str)
        if values.dtype == self.type:
            return values
        with np.errstate(invalid="ignore"):
            cast = values.astype(self.type)
        # The format has no unsigned type, so a uint64 is stored as the int64 of the same bits.
        is_unsigned = (values.dtype.name, self.type) == ("int64", "uint64")
        if cast.dtype.kind in "iu" and not is_unsigned and (lost := values[cast != values]).size:
            raise ValueError(f"'{self.name}' holds {lost[0]}, which {self.type} cannot")
        return cast


class Schema:
    """Which columns a `TFRecordDataset` has, optionally from a JSON file.

    >>> schema = Schema()
    >>> schema.add_column("mask", "int32", [2, -1])
    >>> json.loads(schema.to_json())
    {'columns': [{'name': 'mask', 'type': 'int32', 'rank': 2, 'shape': [2, -1]}]}
    """

    def __init__(self, schema_file: str | os.PathLike[str] | None = None) -> None:
        self._columns: dict[str, SchemaColumn] = {}
        self._num_rows: int | None = None
        if schema_file is not None:
            path = checks.path("Schema", "schema_file", schema_file)
            if not path.is_file():
                raise ValueError(f"Schema: 'schema_file' must be a file, but {path} is not one.")
            try:
                self.from_json(json.loads(path.read_bytes()))
            except (ValueError, TypeError, RecursionError) as error:
                raise ValueError(f"Schema: {path} is not a JSON schema. {error}") from None

    def add_column(self, name: str, de_type: Any, shape: list[int] | None = None) -> None:
        """Add a column of a dtype or "string". With no shape it is a vector; [] is one value."""
        owner = "Schema.add_column"
        if not checks.instance(owner, "name", name, str) or name in self._columns:
            raise ValueError(checks.complaint(owner, "name", "a new, non-empty name", name))
        if shape is not None:
            if not isinstance(shape, list | tuple):
                raise TypeError(checks.complaint(owner, "shape", "a list of lengths", shape))
            shape = [checks.integer(owner, "shape", length, -1, 1 << 31) for length in shape]
            if 0 in shape or shape.count(-1) > 1:
                expected = "positive lengths, of which one may be -1"
                raise ValueError(checks.complaint(owner, "shape", expected, shape))
        kind = _STRING
        if not (isinstance(de_type, str) and de_type == _STRING):
            kind = np.dtype(as_array_dtype(owner, "de_type", de_type).numpy).name
        self._columns[name] = SchemaColumn(name, kind, None if shape is None else tuple(shape))

    def parse_columns(self, columns: Any) -> None:
        """Replace the columns by a list of `{"name", "type", "shape"}`, or such dicts by name."""
        entries = columns
        if isinstance(columns, Mapping) and all(isinstance(c, Mapping) for c in columns.values()):
            entries = [{**columns[name], "name": name} for name in sorted(columns)]
        if not isinstance(entries, list) or not all(isinstance(e, Mapping) for e in entries):
            expected = "a list or a dict of columns"
            raise TypeError(checks.complaint("Schema", "columns", expected, columns))
        parsed = Schema()
        for entry in entries:
            for key in entry:  # `t_impl` names a class of MindSpore's, and changes no value.
                checks.one_of("Schema", "columns", key, ("name", "type", "shape", "rank", "t_impl"))
            shape = entry.get("shape")
            if shape is None and checks.integer("Schema", "rank", entry.get("rank", 1), 0, 1) == 0:
                shape = []
            parsed.add_column(entry.get("name"), entry.get("type"), shape)
        self._columns = parsed._columns

    def from_json(self, json_obj: Mapping[str, Any]) -> None:
        """Take "columns" from a dict, and "numRows", which is the default for `num_samples`."""
        checks.instance("Schema.from_json", "json_obj", json_obj, dict)
        for key in json_obj:
            checks.one_of("Schema", "json_obj", key, ("columns", "numRows", "datasetType"))
        rows = json_obj.get("numRows")
        rows = None if rows is None else checks.integer("Schema", "numRows", rows, 0)
        self.parse_columns(json_obj.get("columns"))
        self._num_rows = rows

    def to_json(self) -> str:
        """Return the text of a file that `Schema` can read."""
        columns = [
            {"name": column.name, "type": column.type, "rank": 1}
            | ({} if column.shape is None else {"rank": len(column.shape), "shape": column.shape})
            for column in self._columns.values()
        ]
        rows = {} if self._num_rows is None else {"numRows": self._num_rows}
        return json.dumps({"columns": columns, **rows}, indent=2)
