"""`pixfeed.compat.caffe` beside Caffe, whose input layers have one thread."""

from ..inputs import Inputs
from ..table import Contender, Contest, Row

OURS = Contender("pixfeed", "caffe:ours", variables=(("PIXFEED_CACHE_DIR", "{scratch}"),))
CAFFE = Contender("caffe", "caffe:real")
CACHED = Contender("caffe/cache_images", "caffe:real", "cached")


def _row(name: str, title: str, workload: str, peers: tuple[Contender, ...], at_least: float) -> Row:
    contest = Contest(name, workload, Inputs.photos, peers, batch=128, threads=1)
    return Row(name, f"{title}, one core", contest, OURS, at_least=at_least)


ROWS = (
    _row("caffe-windows", "WindowData with R-CNN's settings", "windows", (CAFFE, CACHED), 4),
    _row("caffe-data", "Data, raw 256×256 to 227 with a mean file", "lmdb-raw", (CAFFE,), 2),
    _row("caffe-data-jpeg", "Data, JPEGs cropped to 227", "lmdb", (CAFFE,), 2),
    _row("caffe-images", "ImageData, resized to 256×256, to 227 with a mean file", "list", (CAFFE,), 2),
)
