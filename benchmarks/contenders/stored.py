"""The photos as Parquet files and as tar shards, written with other programs' libraries."""

import io
import json
import math
import tarfile
from pathlib import Path

from .job import Job, derived

SAMPLES = 2000  # at least, so that an epoch spans many row groups and shards
CLASSES = 10
SHARD_SAMPLES = 100


def samples(job: Job) -> list[tuple[bytes, int]]:
    """Sorted by class. Each copy of a photo ends in its number, so that Parquet's dictionaries find no repeats."""
    files = job.files * math.ceil(SAMPLES / len(job.files))
    return [(Path(file).read_bytes() + b"%d" % i, i * CLASSES // len(files)) for i, file in enumerate(files)]


def folder(job: Job) -> Path:
    def write(root: Path) -> None:
        for number, (image, label) in enumerate(samples(job)):
            (root / str(label)).mkdir(parents=True, exist_ok=True)
            (root / str(label) / f"{number:05}.jpg").write_bytes(image)

    return derived(job.work, "stored-folder", job.files, write)


def parquet(job: Job, form: str) -> Path:
    """`plain` is what `datasets` 5 writes. `snappy` is what it wrote before, and most of the Hub holds."""

    def write(path: Path) -> None:
        import pyarrow as pa
        import pyarrow.parquet as pq

        images, labels = zip(*samples(job), strict=True)
        features = {"image": {"_type": "Image"}, "label": {"_type": "ClassLabel", "names": [*map(str, range(CLASSES))]}}
        table = pa.table(
            {"image": [{"bytes": image, "path": "photo.jpg"} for image in images], "label": labels},
            metadata={"huggingface": json.dumps({"info": {"features": features}})},
        )
        plain = {"compression": "none", "use_dictionary": False, "use_content_defined_chunking": True}
        rows = 100 if form == "snappy" else max(int(1e8 * len(table) / table.nbytes), 1)
        path.mkdir()
        part = -(-len(table) // max(job.threads, 2))  # A streaming DataLoader needs a file for each worker.
        for start in range(0, len(table), part):
            file = path / f"train-{start:05}.parquet"
            pq.write_table(table.slice(start, part), file, rows, **(plain if form == "plain" else {}))

    return derived(job.work, f"parquet-{form}-{job.threads}", job.files, write)


def shards(job: Job) -> Path:
    def write(root: Path) -> None:
        root.mkdir()
        everything = samples(job)
        for first in range(0, len(everything), SHARD_SAMPLES):
            with tarfile.open(root / f"{first:05}.tar", "w") as archive:
                for number, (image, label) in enumerate(everything[first : first + SHARD_SAMPLES], first):
                    for ending, data in (("jpg", image), ("cls", b"%d" % label)):
                        member = tarfile.TarInfo(f"{number:05}.{ending}")
                        member.size = len(data)
                        archive.addfile(member, io.BytesIO(data))

    return derived(job.work, "stored-shards", job.files, write)
