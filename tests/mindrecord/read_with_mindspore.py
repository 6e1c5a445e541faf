"""Run under real MindSpore: store as JSON what both of its readers find in the given files."""

import json
import sys


def plain(value):
    return value.hex() if isinstance(value, bytes) else getattr(value, "tolist", lambda: value)()


def read(path):
    from mindspore.dataset import MindDataset
    from mindspore.mindrecord import FileReader

    reader = FileReader(path, 1)
    blobs = {name for name, field in reader.schema().items() if field["type"] == "bytes"}
    by_reader = [{name: plain(value) for name, value in row.items()} for row in reader.get_next()]
    reader.close()
    data = MindDataset(path, shuffle=False, num_parallel_workers=1)
    by_dataset = [
        {name: plain(value.tobytes() if name in blobs else value) for name, value in row.items()}
        for row in data.create_dict_iterator(1, output_numpy=True)
    ]
    return [by_reader, by_dataset]


if __name__ == "__main__":
    with open(sys.argv[1], "w") as file:
        json.dump({path: read(path) for path in sys.argv[2:]}, file)
