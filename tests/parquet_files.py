"""Parquet files in the forms that Hugging Face's `datasets` writes."""

import functools
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from support import encode, texture

import pixfeed as pf

PLAIN = {"compression": "none", "use_dictionary": False}  # today's form
SNAPPY = {}  # most files on the Hub
RECIPE = pf.Recipe(pf.Resize((16, 16)), dtype="uint8")


@functools.cache
def photo(number):
    return encode(texture(24 + number % 5, 32, seed=number))


def write_parquet(path, images, labels=None, names=("cat", "dog"), form=SNAPPY, rows=4, **columns):
    features = {"image": {"_type": "Image"}, **columns.pop("features", {})}
    kind = pa.struct([("bytes", pa.binary()), ("path", pa.string())])
    columns["image"] = pa.array([{"bytes": image, "path": f"{i}.jpg"} for i, image in enumerate(images)], kind)
    if labels is not None:
        columns["label"] = labels
        features["label"] = {"_type": "ClassLabel", "names": list(names)} if names else {"_type": "Value"}
    table = pa.table(columns, metadata={"huggingface": json.dumps({"info": {"features": features}})})
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(table, path, row_group_size=rows, **form)
    return path


def stored_bytes(source, indices=None):
    """Each sample's bytes, or the exception in their place."""
    from pixfeed.sources.contents import read_range
    from pixfeed.sources.stored import Encoded, Parts

    def items(stored):
        if isinstance(stored, Parts):
            placed = [pair for places, part in stored.parts for pair in zip(places, items(part), strict=True)]
            return [item for _, item in sorted(placed, key=lambda pair: pair[0])]
        if isinstance(stored, Encoded):
            return [item if isinstance(item, Exception) else bytes(item) for item in stored.items]
        return [read_range(stored, i) for i in range(len(stored.path_starts))]

    return items(source.locate(np.arange(len(source)) if indices is None else np.array(indices)))


def one_pass(source, **options):
    """The images, labels and indices of an epoch, and the loader."""
    loader = pf.Loader(source, RECIPE, 5, threads=2, **options)
    try:
        columns = zip(*((batch.images, batch.labels, batch.indices) for batch in loader), strict=True)
        return *map(np.concatenate, columns), loader
    finally:
        loader.close()
