"""The named datasets that only a served program has, with MindSpore's order of arguments."""

from collections.abc import Mapping

from labkit.compat.served.datasets import arrays, corpora, photos
from labkit.compat.served.datasets.arrays import FakeImageDataset, KMnistDataset
from labkit.compat.served.datasets.classes import dataset_class
from labkit.dataset import Shuffle

_PLAIN = "num_samples num_parallel_workers shuffle sampler num_shards shard_id"
_ENCODED = "num_samples num_parallel_workers shuffle decode sampler num_shards shard_id"
_ARRAYS, _PHOTOS = f"{_PLAIN} cache", f"{_ENCODED} cache"
_TEXTS = "num_samples num_parallel_workers shuffle num_shards shard_id cache"
_TEXTS_WORKERS_LAST = "num_samples shuffle num_shards shard_id num_parallel_workers cache"
_MIXED, _ONE_WORKER = {"shuffle": Shuffle.GLOBAL}, {"num_parallel_workers": 1}
_TRAIN_FIRST = ("train", "test")

# For each name: its reader, its arguments after the reader's own, and their unusual defaults.
_TABLE: dict[str, tuple[corpora.Read, str, Mapping[str, object]]] = {
    "EMnist": (arrays.emnist, _ARRAYS, {}),
    "QMnist": (arrays.qmnist, _ARRAYS, {}),
    "Semeion": (arrays.semeion, _ARRAYS, {}),
    "STL10": (arrays.stl10, _ARRAYS, {}),
    "SVHN": (arrays.svhn, _PLAIN, _ONE_WORKER),
    "USPS": (arrays.usps, _TEXTS, _MIXED),
    "Caltech101": (photos.caltech101, _ENCODED, _ONE_WORKER),
    "Caltech256": (photos.caltech256, _PHOTOS, {}),
    "Cityscapes": (photos.cityscapes, _PHOTOS, {"decode": None}),
    "DIV2K": (photos.div2k, _PHOTOS, {"decode": None}),
    "Flowers102": (photos.flowers102, _ENCODED, _ONE_WORKER),
    "Food101": (photos.food101, _PHOTOS, {}),
    "LFW": (photos.lfw, _PHOTOS, {}),
    "Omniglot": (photos.omniglot, _PHOTOS, {}),
    "Places365": (photos.places365, f"decode {_ARRAYS}", {}),
    "AGNews": (corpora.labelled_texts("index title description"), _TEXTS, _MIXED),
    "AmazonReview": (corpora.labelled_texts("label title content"), _TEXTS, _MIXED),
    "DBpedia": (corpora.labelled_texts("class title content"), _TEXTS, _MIXED),
    "SogouNews": (
        corpora.labelled_texts("index title content", _TRAIN_FIRST),
        _TEXTS_WORKERS_LAST,
        _MIXED,
    ),
    "YahooAnswers": (corpora.labelled_texts("class title content answer"), _TEXTS, _MIXED),
    "YelpReview": (corpora.labelled_texts("label text", _TRAIN_FIRST), _TEXTS_WORKERS_LAST, _MIXED),
    "CoNLL2000": (corpora.conll2000, _TEXTS_WORKERS_LAST, _MIXED),
    "UDPOS": (corpora.udpos, _TEXTS_WORKERS_LAST, _MIXED),
    "EnWik9": (corpora.enwik9, _TEXTS, {"shuffle": True}),
    "PennTreebank": (corpora.plain_texts("ptb.{}.txt"), _TEXTS, _MIXED),
    "WikiText": (corpora.plain_texts("wiki.{}.tokens"), _TEXTS, _MIXED),
    "Multi30k": (corpora.multi30k, _TEXTS, {}),
    "SQuAD": (corpora.squad, _TEXTS, _MIXED),
    "SST2": (corpora.sst2, _TEXTS, _MIXED),
}
_CLASSES = {
    f"{name}Dataset": dataset_class(f"{name}Dataset", read, shared, **defaults)
    for name, (read, shared, defaults) in _TABLE.items()
}
globals().update(_CLASSES)

__all__ = ["FakeImageDataset", "KMnistDataset", *_CLASSES]
