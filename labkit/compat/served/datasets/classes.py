"""Making a dataset's class from the function that reads its folder."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from labkit.dataset import Dataset
from labkit.dataset.arguments import as_choice, as_flag, as_workers
from labkit.dataset.blocks import Column
from labkit.dataset.cache import check_cache
from labkit.dataset.files.folders import as_folder, entries
from labkit.dataset.files.images import ImageFiles
from labkit.dataset.row_choice import sampled
from labkit.dataset.sources import Source
from labkit.runtime import checks

_ROW_CHOICE = ("shuffle", "num_samples", "sampler", "num_shards", "shard_id")


@dataclasses.dataclass
class Folder:
    """A dataset's folder, and how it is to be read. A reader may note the classes that it finds."""

    owner: str
    root: Path
    decode: bool
    workers: int | None
    classes: dict[str, int] = dataclasses.field(default_factory=dict)
    chosen: dict[str, str] = dataclasses.field(default_factory=dict)  # By argument.

    def choice(self, name: str, value: Any, *choices: str) -> str:
        """Check an argument. None stands for the first choice."""
        self.chosen[name] = as_choice(self.owner, name, value, choices, choices[0])
        return self.chosen[name]

    def parts(self, usage: str | None, *parts: str) -> Sequence[str]:
        """Return the part that `usage` names, or else all, in the order that they are given."""
        chosen = self.choice("usage", usage, "all", *parts)
        return parts if chosen == "all" else [chosen]

    def path(self, name: str) -> Path:
        """Return a file or a folder that must be there."""
        if not (path := self.root / name).exists():
            nearest = next(each for each in path.parents if each.is_dir())
            held = checks.describe([name for names in entries(nearest) for name in names])
            raise FileNotFoundError(f"{self.owner}: there is no {path}. {nearest} holds {held}.")
        return path

    def folders_in(self, name: str) -> list[str]:
        return entries(self.path(name))[0]

    def files_in(self, name: str, ending: str) -> list[str]:
        return [each for each in entries(self.path(name))[1] if each.lower().endswith(ending)]

    def images(self, paths: Mapping[str, Sequence[str]], **annotations: Column) -> Source:
        """Return columns of image files, given by their paths in the folder, and then others."""
        return ImageFiles(
            self.owner, self.root, paths, annotations, self.decode, None, self.workers
        )


class NamedDataset(Dataset):
    """The folder of a well-known dataset. Its own arguments are also its attributes."""

    def __init__(self, owner: str, read: Callable[..., Source], given: Mapping[str, Any]) -> None:
        check_cache(owner, given.get("cache"))
        workers = given["num_parallel_workers"]
        as_workers(owner, workers)
        decode = as_flag(owner, "decode", given.get("decode"))
        folder = Folder(owner, as_folder(owner, given["dataset_dir"]).absolute(), decode, workers)
        own = list(inspect.signature(read).parameters)[1:]
        source = read(folder, *(given[name] for name in own))
        if not source.size():
            raise ValueError(f"{owner}: found no rows in {folder.root}.")
        super().__init__(sampled(source, **{name: given.get(name) for name in _ROW_CHOICE}))
        self._classes = folder.classes
        vars(self).update({name: given[name] for name in ("dataset_dir", *own)}, **folder.chosen)

    def get_class_indexing(self) -> dict[str, int]:
        """Return the label of each class by its name, if the files name them."""
        return dict(self._classes)

    def num_classes(self) -> int | None:
        """Return the number of classes, if the files name them."""
        return len(self._classes) or None


def dataset_class(name: str, read: Callable[..., Source], shared: str, **defaults: Any) -> type:
    """Make a class that takes `dataset_dir`, the reader's own arguments, and the `shared` ones.

    These are None by default, and `decode` is False, unless `defaults` says otherwise.
    """
    kind, defaults = inspect.Parameter.POSITIONAL_OR_KEYWORD, {"decode": False} | defaults
    signature = inspect.Signature(
        [
            *(inspect.Parameter(each, kind) for each in ("self", "dataset_dir")),
            *list(inspect.signature(read).parameters.values())[1:],
            *(inspect.Parameter(each, kind, default=defaults.get(each)) for each in shared.split()),
        ]
    )

    def __init__(self: NamedDataset, *args: Any, **kwargs: Any) -> None:
        try:
            bound = signature.bind(self, *args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{name}: {error}.") from None
        bound.apply_defaults()
        NamedDataset.__init__(self, name, read, bound.arguments)

    vars(__init__)["__signature__"] = signature
    members = {"__init__": __init__, "__doc__": read.__doc__, "__module__": __package__}
    return type(name, (NamedDataset,), members)
