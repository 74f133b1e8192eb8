"""Parquet files and object stores."""

from ..inputs import Inputs
from ..table import Contender, Contest, Row

OWN_CACHE = (("PIXFEED_CACHE_DIR", "{scratch}"),)
OFFLINE = (("HF_HOME", "{work}/huggingface"), ("HF_HUB_OFFLINE", "1"), ("HF_DATASETS_OFFLINE", "1"))

FOLDER = Contender("folder", "stores:folder")
BESIDE_FOLDER = Contest("parquet-folder", "train", Inputs.photos, (FOLDER,))
PROMPT_S3 = Contender("s3/no-delay", "stores:s3", "0", variables=OWN_CACHE)
DELAYED_S3 = Contender("pixfeed/s3", "stores:s3", "20", variables=OWN_CACHE)


def _parquet_rows(form: str) -> tuple[Row, Row]:
    ours = Contender(f"pixfeed/{form}", "stores:parquet", form, variables=OWN_CACHE)
    peers = tuple(
        Contender(f"datasets/{way}", "datasets:batches", f"{way}-{form}", "datasets", OFFLINE)
        for way in ("arrow", "streaming")
    )
    name, title = f"parquet-{form}", f"train, Parquet ({form})"
    beside_datasets = Contest(f"{name}-datasets", "train", Inputs.photos, peers)
    return (
        Row(f"{name}-folder", f"{title}, beside the folder", BESIDE_FOLDER, ours, at_least=0.9),
        Row(beside_datasets.name, f"{title}, beside datasets", beside_datasets, ours, at_least=3),
    )


S3 = Contest("s3", "train", Inputs.photos, (PROMPT_S3,))

ROWS = (
    *_parquet_rows("plain"),
    *_parquet_rows("snappy"),
    Row("s3", "train, tar shards on S3 with 20 ms added to each request", S3, DELAYED_S3, at_least=0.8),
)
