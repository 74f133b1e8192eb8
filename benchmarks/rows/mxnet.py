"""`pixfeed.compat.mxnet` beside MXNet itself."""

from collections.abc import Iterator

from ..inputs import Inputs
from ..table import Contender, Contest, Row
from .containers import OWN_CACHE

CLASSIFICATION = {
    "train": "random resized crop",
    "crop": "resize and random crop",
    "jitter": "random resized crop, jitter and PCA noise",
    "warp": "affine warp, random crop and HLS shift",
}
DETECTION = {"det": "stretch and flip", "ssd": "SSD's augmentation"}


def _rows(name: str, title: str) -> Iterator[Row]:
    peers = tuple(
        Contender(f"mxnet/{way}", "record_iterators:theirs", f"{name}/{way}", "mxnet") for way in ("threads", "parts")
    )
    if name in DETECTION:
        iterator, target, contest = (
            "ImageDetRecordIter",
            2.5,
            Contest(f"iter-{name}", "ssd", Inputs.detection_photos, peers),
        )
    else:
        iterator, target, contest = "ImageRecordIter", 3, Contest(f"iter-{name}", "train", Inputs.photos, peers)
    for way, epochs in (("first", "first epoch"), ("later", "later epochs")):
        ours = Contender(f"pixfeed/{way}", "record_iterators:ours", f"{name}/{way}", variables=OWN_CACHE)
        yield Row(f"iter-{name}-{way}", f"{iterator}, {title}, {epochs}", contest, ours, at_least=target)


ROWS = tuple(row for name, title in (CLASSIFICATION | DETECTION).items() for row in _rows(name, title))
