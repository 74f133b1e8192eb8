"""SINGA's transformer beside the same steps in OpenCV and NumPy."""

from ..inputs import Inputs
from ..table import Contender, Contest, Row


def _row(order: str, kind: str, batch: int, threads: int | None) -> Row:
    name, peers = f"singa-{kind}-{order.lower()}", (Contender("opencv/linear", "singa:opencv", order, "opencv"),)
    contest = Contest(name, "train", Inputs.photos, peers, batch=batch, threads=threads)
    return Row(name, f"SINGA's transformer, {order}, {kind}", contest, Contender("pixfeed", "singa:ours", order), 2)


ROWS = tuple(_row(order, *kind) for kind in (("single", 1, 1), ("batch", 64, None)) for order in ("CHW", "HWC"))
