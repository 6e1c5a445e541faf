"""DataFrames and text labels as arrays, numbered as the model's training data was."""

import dataclasses
import unicodedata
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from labkit.runtime import checks
from labkit.runtime.dtypes import Array

if TYPE_CHECKING:
    import pandas as pd


class Columns(tuple[Any, ...]):
    """Arrays such as (x, y) that labkit has made of the user's data, which is `given`."""

    given: Any
    classes: Sequence[str] = ()
    rows: Array | None = None  # The places of those that are meant, if not all are.

    @classmethod
    def of(
        cls, columns: Any, given: Any, classes: Sequence[str] = (), rows: Array | None = None
    ) -> "Columns":
        made = cls(columns)
        made.given, made.classes, made.rows = given, classes, rows
        return made


@dataclasses.dataclass(frozen=True)
class Schema:
    """Which columns of a DataFrame a model learns from, and the classes in their numbers' order.

    Columns go by their names as text, which a file can hold.
    """

    label: Any = None  # A list, for several targets.
    features: list[Any] = dataclasses.field(default_factory=list)
    classes: list[str] = dataclasses.field(default_factory=list)

    def for_frame(self, owner: str, frame: "pd.DataFrame", label: Any) -> "Schema":
        """Return the schema for training on it. What this one knows of that label stands."""
        is_listed = isinstance(label, list) or getattr(label, "ndim", 0) == 1
        label = list(map(_as_text, label)) if is_listed else _as_text(label)
        frame = _with(owner, frame, labels := _listed(label))
        features = [each for each in frame.columns if each not in labels]
        if not features:
            raise ValueError(f"{owner} has no column beside {label!r} to learn from.")
        known = self if label == self.label else Schema(label, features)
        trained = set(map(_plain, known.features))
        if strange := [each for each in features if _plain(each) not in trained]:
            raise ValueError(
                f"{owner} has {checks.describe(strange)}, which the model has not trained on. "
                "Drop that, or build a new network."
            )
        return known if len(labels) > 1 else known.for_labels(owner, frame[labels[0]])

    def for_labels(self, owner: str, labels: "pd.Series[Any]") -> "Schema":
        """Return it with these labels' classes too. Known classes keep their numbers."""
        if not names_classes(labels):
            return self
        if labels.dtype == "category":
            names = list(map(str, labels.cat.categories))
        else:
            names = sorted(set(_present(owner, labels).astype(str)))
            _check_spelling(owner, labels.name, [*self.classes, *names])
        return dataclasses.replace(self, classes=list(dict.fromkeys([*self.classes, *names])))

    def inputs(self, owner: str, frame: "pd.DataFrame") -> "pd.DataFrame":
        """Return the features, in the order of the training's."""
        return _numbers(owner, _with(owner, frame, self.features)[self.features])

    def labels(self, owner: str, frame: "pd.DataFrame") -> "pd.DataFrame":
        return _with(owner, frame, names := _listed(self.label))[names]

    def check_has_flags(self, owner: str, frame: "pd.DataFrame") -> None:
        """A binary loss takes 1 and 2 without complaint, and learns nothing of use."""
        for name, column in _numbers(owner, self.labels(owner, frame)).astype(float).items():
            if len(wrong := column[~column.between(0, 1)]):
                raise ValueError(
                    f"{owner} has the label {wrong.iloc[0]:g} in the column {name!r}, but its loss "
                    "needs 0 and 1. To have the classes numbered, use .astype('category')."
                )

    def labelled(self, table: "pd.DataFrame", frame: "pd.DataFrame") -> "pd.DataFrame":
        """Return a table of predictions with the frame's own index and label values."""
        column = self.labels("Model", frame).iloc[:, 0]
        values = column.cat.categories if column.dtype == "category" else column.unique()
        own = {str(each): each for each in values}
        for name in ("label", "predicted") if self.classes and "probability" in table else ():
            table[name] = [own.get(each, each) for each in table[name]]
        return table.set_axis(frame.index[table.index])

    def columns(self, owner: str, frame: "pd.DataFrame") -> Columns:
        labels = self.labels(owner, frame)
        if labels.shape[1] == 1:
            targets = self.numbered(owner, labels.iloc[:, 0])
        else:
            targets = _numbers(owner, labels).to_numpy(np.float64)
        return Columns.of((self.inputs(owner, frame), targets), frame, self.classes)

    def numbered(self, owner: str, labels: "pd.Series[Any]") -> Array:
        import pandas as pd

        if not self.classes:
            numbers = _numbers(owner, labels.to_frame()).iloc[:, 0]
            return numbers.to_numpy(getattr(numbers.dtype, "numpy_dtype", None))
        names = _present(owner, labels).astype(str)
        found = pd.Index(self.classes).get_indexer(pd.Index(names)).astype(np.int64)
        if (found < 0).any():
            name = names.iloc[at := int(found.argmin())]
            raise ValueError(
                f"{owner} has the label {name!r} in row {labels.index[at]}, but the "
                f"training data has no such class.{checks.suggestion(name, self.classes)} Its "
                f"classes are {checks.describe(self.classes)}."
            )
        return found


def is_frame(data: Any) -> bool:
    return hasattr(data, "iloc") and hasattr(data, "columns")


def trimmed(data: Any) -> Any:
    """Return a DataFrame without the empty rows and unnamed columns that spreadsheets add last."""
    if not (is_frame(data) and data.size):
        return data
    has_values = data.notna().to_numpy()
    rows = len(np.trim_zeros(has_values.any(1), "b"))
    is_kept = has_values.any(0) | [not str(each).startswith("Unnamed: ") for each in data.columns]
    return data if rows == len(data) and is_kept.all() else data.iloc[:rows, is_kept]


def names_classes(labels: "pd.Series[Any]") -> bool:
    from pandas.api.types import infer_dtype

    return infer_dtype(labels) in ("string", "categorical", "mixed", "mixed-integer")


def _listed(label: Any) -> list[Any]:
    return label if isinstance(label, list) else [label]


def _with(owner: str, frame: "pd.DataFrame", names: Sequence[str]) -> "pd.DataFrame":
    """Return it with text for its columns' names, among which these must be."""
    own = list(map(_as_text, frame.columns))
    lacking = {_plain(name): name for name in set(names).difference(own)}  # Or spelt otherwise.
    spare = set(own).difference(names)
    frame = frame.set_axis([lacking.get(_plain(e), e) if e in spare else e for e in own], axis=1)
    if not len(frame):
        raise ValueError(f"{owner} has no rows.")
    if len(twice := frame.columns[frame.columns.duplicated()]):
        raise ValueError(f"{owner} has two columns named {twice[0]!r}. Rename or drop one.")
    for name in (each for each in names if each not in frame.columns):
        hint = checks.suggestion(name, frame.columns)
        raise ValueError(
            f"{owner} has no column {name!r}.{hint} Its columns are "
            f"{checks.describe(list(frame.columns))}."
        )
    return frame


def _as_text(name: Any) -> str:
    return "/".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _plain(name: Any) -> str:
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def _check_spelling(owner: str, column: Any, names: Sequence[str]) -> None:
    spelt: dict[str, str] = {}
    for name in names:
        if (other := spelt.setdefault(_plain(name), name)) != name:
            raise ValueError(
                f"{owner} has the labels {other!r} and {name!r} in the column {column!r}. If they "
                "are one class, spell them alike, as with .str.strip().str.lower(). If they are "
                "two, say so with .astype('category')."
            )


def _present(owner: str, column: "pd.Series[Any]") -> "pd.Series[Any]":
    is_missing = column.isna()
    if column.dtype.kind == "O":
        is_missing |= column.astype(str).str.strip() == ""
    if count := int(is_missing.sum()):
        raise ValueError(
            f"{owner} has {count:,} missing value{'s' * (count > 1)} in the column "
            f"{column.name!r}, from row {is_missing.idxmax()}. Drop those rows with dropna(), or "
            "fill them with fillna()."
        )
    return column


def _numbers(owner: str, frame: "pd.DataFrame") -> "pd.DataFrame":
    frame = frame.infer_objects()
    for name, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf":
            raise TypeError(f"{owner} must hold numbers, but {_why_not(owner, frame[name])}")
    for name in frame.columns[frame.isna().any() | frame.isin([np.inf, -np.inf]).any()]:
        row = np.isinf(_present(owner, frame[name])).idxmax()
        raise ValueError(f"{owner} has infinity in the column {name!r}, in row {row}.")
    return frame


def _why_not(owner: str, column: "pd.Series[Any]") -> str:
    import pandas as pd

    kind = pd.api.types.infer_dtype(_present(owner, column))
    if kind.startswith(("date", "time", "period")):
        advice = "Make numbers of it, such as the month or the days since a start, or drop it."
        return f"the column {column.name!r} holds dates or times. {advice}"
    is_text = pd.to_numeric(column.astype(str), errors="coerce").isna().to_numpy()
    advice = "Encode it, as with pd.get_dummies, or drop it."
    if is_text.mean() < 0.5:
        advice = "Convert it with pd.to_numeric."
    at = int(is_text.argmax())
    example = f"{checks.describe(str(column.iloc[at]))} in row {column.index[at]}"
    return f"the column {column.name!r} holds text, such as {example}. {advice}"
