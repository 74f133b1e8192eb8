"""RecordIO, LMDB, tar and zip files on a local disk."""

from ..inputs import Inputs
from ..peers import variants
from ..table import Contender, Contest, Row

OWN_CACHE = (("PIXFEED_CACHE_DIR", "{scratch}"),)
KINDS = {
    "rec": "RecordIO",
    "lmdb": "LMDB of JPEGs",
    "lmdb-raw": "LMDB of raw 256×256 planes",
    "tar": "tar shards",
    "zip": "zip",
    "zip-deflated": "deflated zip",
}


def _ours(kind: str, epochs: str = "later_epochs") -> Contender:
    return Contender(f"pixfeed/{kind}-{epochs.partition('_')[0]}", f"containers:{epochs}", kind, variables=OWN_CACHE)


def _beside(kind: str, name: str, peers: list[Contender]) -> tuple[Row, Row]:
    contest, title = Contest(name, "train", Inputs.photos, tuple(peers)), f"train, {KINDS[kind]}, beside {name}"
    return (
        Row(f"{name}-first", f"{title}, first epoch", contest, _ours(kind, "first_epoch")),
        Row(f"{name}-later", f"{title}, later epochs", contest, _ours(kind), at_least=3),
    )


FOLDER = Contest("containers", "train", Inputs.photos, (Contender("folder", "containers:later_epochs", "folder"),))

ROWS = (
    *(
        Row(f"container-{kind}", f"train, {title}, beside the folder", FOLDER, _ours(kind), at_least=0.9)
        for kind, title in KINDS.items()
    ),
    *_beside("rec", "mxnet", variants("mxnet", "mxnet", "linear")),
    *_beside("tar", "webdataset", variants("webdataset", "webdataset", "tensor", "pil")),
)
