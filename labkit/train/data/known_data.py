"""What a model remembers of its training data, to notice other data that does not go with it."""

from collections.abc import Mapping, Sequence
from typing import Any

from labkit.dataset.dataset import Dataset
from labkit.dataset.provenance import Selection
from labkit.runtime import checks
from labkit.runtime.pitfalls import refuse
from labkit.train.data import feeds
from labkit.train.data.records import Collator, class_names_of
from labkit.train.data.tables import Columns


class KnownData:
    """A network sees only positions and class numbers, so none of these faults would show."""

    def __init__(self) -> None:
        self._columns: dict[int, list[Any]] = {}  # Of each DataFrame, by its position.
        self._classes: dict[str, Any] = {}
        self._selection: Selection | None = None

    def learn(self, name: str, data: Any) -> None:
        self.check_columns(name, feeds.inputs_in(data))
        self._columns |= _columns_of(feeds.inputs_in(data))
        self._classes, self._selection = classes_of(data), _selection_of(data)

    def check_held_out(self, name: str, data: Any) -> None:
        self.check_columns(name, feeds.inputs_in(data))
        check_classes("Model", name, classes_of(data), self._classes)
        if self._selection is None or (selection := _selection_of(data)) is None:
            return
        if count := self._selection.shared_by_mistake(selection):
            refuse(
                f"Model: {count:,} rows of '{name}' are training rows too, so its figures would be "
                "too good. A dataset that shuffles gives take() and skip() other rows on each "
                "pass, and each call of split() divides anew. Take both from one call, as in "
                "train, valid = rows.split([0.8, 0.2])."
            )

    def check_columns(self, name: str, inputs: Sequence[Any]) -> None:
        for position, given in _columns_of(inputs).items():
            known = self._columns.get(position, given)
            if given == known:
                continue
            if strange := [each for each in (*given, *known) if (each in given) != (each in known)]:
                fault = f"only one of the two has {checks.describe(strange)}"
            else:
                fault = f"they must be in the order {known}"
            raise ValueError(
                f"Model: the columns of '{name}' are not those of the DataFrame that it was "
                f"trained on: {fault}. If that is meant, pass frame.to_numpy()."
            )


def classes_of(data: Any) -> dict[str, Any]:
    """Return each class's number by its name, unless the user's code may have renumbered them."""
    if isinstance(data, Dataset):
        return data._known_classes()
    if isinstance(data, Columns):
        return {name: number for number, name in enumerate(data.classes)}
    if isinstance(collator := getattr(data, "collate_fn", None), Collator):
        names = class_names_of(data.dataset, collator.label)
        return {name: number for number, name in enumerate(names)}
    rows = data
    while hasattr(rows, "dataset"):  # A DataLoader, perhaps of a Subset of torchvision's folders.
        rows = rows.dataset
    classes = getattr(rows, "class_to_idx", None)
    is_usable = isinstance(classes, Mapping) and not getattr(rows, "target_transform", None)
    return dict(classes or {}) if is_usable else {}


def check_classes(owner: str, name: str, given: dict[str, Any], known: dict[str, Any]) -> None:
    """Sets with no name in common, such as folders that are spelt otherwise, cannot be compared."""
    shared = {each: known[each] for each in given if each in known}
    wrong = [
        each
        for each, number in given.items()
        if number != known.get(each) and (each in known or number in known.values())
    ]
    if shared and wrong:
        first = wrong[0]
        in_training = f"has the number {known[first]}" if first in known else "does not occur"
        refuse(
            f"{owner}: the class {first!r} has the number {given[first]} in '{name}', but "
            f"{in_training} in the training data. Classes are numbered by the folders that are "
            f"there. Make '{name}' with class_indexing={shared}."
        )


def _selection_of(data: Any) -> Selection | None:
    return Selection.of(data._plan) if isinstance(data, Dataset) else None


def _columns_of(inputs: Sequence[Any]) -> dict[int, list[Any]]:
    frames = {at: list(each.columns) for at, each in enumerate(inputs) if hasattr(each, "columns")}
    if len(inputs) > 1 and len(frames.get(len(inputs) - 1, ())) == 1:
        del frames[len(inputs) - 1]  # The name of a single column of labels does not matter.
    return frames
