"""What `mindspore.dataset` takes and refuses: each case gives its rows, or its error's class."""

import numpy as np

from tests.parity.table import Table, flattened

CASES = Table(is_served=True)


class Rewound:
    """Its own iterator, which starts again only through `reset`."""

    def __init__(self):
        self.at = 0

    def __iter__(self):
        return self

    def __next__(self):
        if self.at == 3:
            raise StopIteration
        self.at += 1
        return (self.at,)

    def reset(self):
        self.at = 0


class Listed:
    """It can be iterated only through `__getitem__`."""

    def __init__(self, *items):
        self.items = items

    def __getitem__(self, index):
        return self.items[index]

    def __len__(self):
        return len(self.items)


class OfNumpyInts(Listed):
    def __getitem__(self, index):
        return (index.astype(np.int8),)


def reset_by_hand(ds):
    source = Rewound()
    data = ds.GeneratorDataset(source, ["x"])
    first = described(data)
    source.reset()
    return first + described(data)


def with_samplers(data, *samplers):
    for sampler in samplers:
        data.add_sampler(sampler)
    return data


def steered(data):
    """Each row is shifted by what the loop said after the row before it."""
    shifts, found = [0], []
    data = data.sync_wait("shift", callback=shifts.append).map(lambda x: x + shifts[-1])
    for (x,) in data.create_tuple_iterator(num_epochs=1, output_numpy=True):
        found.append(int(x))
        data.sync_update("shift", data=100 * len(found))
    return found


def schema_of(ds, dtype):
    schema = ds.Schema()
    schema.add_column("x", dtype, [])
    return schema


def described(value):
    """Flatten a dataset's rows, or any other result, with the keys of its dicts."""
    if hasattr(value, "create_tuple_iterator"):
        rows = list(value.create_tuple_iterator(num_epochs=1, output_numpy=True))
        return [value.get_col_names(), *described(rows)]
    if isinstance(value, dict):
        return [list(value), *described(list(value.values()))]
    if isinstance(value, (list, tuple)):
        return [len(value), *(each for item in value for each in described(item))]
    return flattened(value)


def run(code, ms):
    ds = ms.dataset
    names = {
        "ms": ms,
        "ds": ds,
        "vision": ds.vision,
        "text": ds.text,
        "transforms": ds.transforms,
        "numbers": ds.NumpySlicesDataset({"x": [10, 11, 12, 13]}, shuffle=False),
        "rows": [(np.array(n),) for n in range(4)],
        "dicts": lambda: ({"n": n, "inner": {"pair": np.array([n, 1.5])}} for n in range(3)),
        "generated": lambda *given, **more: ds.GeneratorDataset(*given, shuffle=False, **more),
    }
    return eval(code, {**globals(), **names})


def accepted(code, arguments, options, ms, random):
    return described(run(code, ms))


def refused(code, arguments, options, ms, random):
    try:
        run(code, ms)
    except Exception as error:
        return [type(error).__name__]
    raise AssertionError(f"{code} is accepted")


ACCEPTED = """
reset_by_hand(ds)
generated([[1], [3]], "x")
generated([[[1, 2]], [[3, 4]]], "x")
generated([range(2), range(2, 4)], ["x", "y"])
generated({0: (5,), 1: (6,)}, "x")
generated(OfNumpyInts(0, 0), "x")
generated(numbers.batch(2), "x")
generated(rows, "x", column_types=[])
generated(rows, schema=schema_of(ds, ms.int64))
ds.GeneratorDataset(rows, "x", batch_sampler=[[2, 1], [3]])
ds.GeneratorDataset(rows, "x", batch_sampler=[[2, 1]], collate_fn=lambda x: (np.array(x) * 2,))
ds.NumpySlicesDataset([5, 6, 7], sampler=Listed(2, 0, 2))
with_samplers(numbers, ds.SequentialSampler(1), ds.SubsetSampler([2, 0]))
steered(numbers)
generated(dicts, "x")
generated(dicts, "x").map(lambda x: (x["n"], x["inner"]), "x", ["n", "inner"]).batch(2)
generated(dicts, "x").filter(lambda x: x["n"] != 1)
list(numbers.map(lambda x: {"twice": [x, x]}))
numbers.batch(2, per_batch_map=lambda x, info: ({"rows": x},))
[(each.source is rows, each.column_names, each.source_len) for each in [generated(rows, "x")]]
[(each.batch_size, each.drop_remainder, len(each.children)) for each in [numbers.batch(3, True)]]
[(each.is_shuffled(), each.is_sharded()) for each in (numbers, ds.GeneratorDataset(rows, "x"))]
generated(rows, "x", num_shards=2, shard_id=0).batch(2).is_sharded()
[(d.num_shards, d.shard_id) for d in (numbers, generated(rows, "x", num_shards=3, shard_id=2))]
ds.SubsetSampler([3, 1]).get_num_samples()
len(ds.GeneratorDataset(rows, "x", sampler=ds.RandomSampler(shuffle=ds.Shuffle.GLOBAL)))
ds.GeneratorDataset(rows, "x", sampler=ds.DistributedSampler(2, 1, ds.Shuffle.FALSE))
vision.PadToSize(3, offset=[])(np.ones((1, 1, 3), np.uint8))
vision.Normalize([0.0], [1.0], is_hwc=False).is_hwc
"""
REFUSED = """
numbers.project(("x",))
numbers.map(abs, ("x",))
numbers.map(abs, offload=0)
numbers.map(abs, max_rowsize=[1])
numbers.take(None)
numbers.split((2, 2))
numbers.bucket_batch_by_length("x", [2], [1, 1])
numbers.bucket_batch_by_length(["x"], (2,), [1, 1])
numbers.bucket_batch_by_length(["x"], [], [1])
numbers.create_dict_iterator(None)
numbers.sync_update("unknown")
numbers.sync_wait("twice").sync_wait("twice")
ds.NumpySlicesDataset([])
ds.NumpySlicesDataset([1], sampler="")
ds.GeneratorDataset(rows)
ds.GeneratorDataset(rows, "x", column_types=3)
ds.GeneratorDataset(rows, "x", num_shards=2)
ds.GeneratorDataset(rows, "x", batch_sampler=[[0]], shuffle=True)
ds.GeneratorDataset(rows, "x", collate_fn=abs)
ds.ImageFolderDataset("")
ds.MnistDataset(".", usage=0)
ds.MnistDataset(".", usage="")
ds.VOCDataset(".", task=None)
ds.CocoDataset(".", "missing.json")
ds.ManifestDataset("missing")
ds.MindDataset("missing")
ds.DIV2KDataset(".", downgrade="wild", scale=2)
ds.CityscapesDataset(".", "test", "coarse")
ds.Multi30kDataset(".", language_pair=["en", "fr"])
ds.DistributedSampler(None, 0)
ds.WeightedRandomSampler((1.0, 2.0))
vision.Resize((1, 2, 3))
vision.Resize(None)
vision.RandomResizedCrop(8, scale=[0.5])
vision.RandomColor([0.5])
vision.Pad([1, 2, 3])
vision.Pad(1, [1, 2, 3])
vision.RandomRotation(10, center=[1, 2])
vision.RandomAffine(10, shear=0)
vision.Affine(10, [0, 0], 1, 300)
vision.RandomPerspective(prob=1)
vision.RandomSolarize([1, 2])
vision.RandomErasing(value=(1, 2))
vision.GaussianBlur(3, "")
vision.NormalizePad([0.0], [1.0], None)
transforms.PadEnd((4,))
text.Ngram((2,))
text.Vocab.from_list(("a",))
"""
for kind, run_case, lines in (("takes", accepted, ACCEPTED), ("refuses", refused, REFUSED)):
    for line in lines.strip().splitlines():
        CASES.add(kind, line, run_case)
