"""A data set's mean and std."""

from ..inputs import Inputs
from ..table import Contender, Contest, Row


def peers(name: str, environment: str, function: str, *variants: str) -> tuple[Contender, ...]:
    return tuple(Contender(f"{name}/{variant}", f"moments:{function}", variant, environment) for variant in variants)


LOOPS = Contest("stats-loop", "stats", Inputs.photos, peers("torchvision", "torch", "loop", "usual", "in-workers"))
POOL = Contest("stats-pool", "stats", Inputs.photos, peers("opencv", "opencv", "pool", "meanStdDev"))
HIT = Contest("stats-hit", "stats", Inputs.photos)
OURS, CACHED = Contender("pixfeed", "moments:ours"), Contender("pixfeed/cached", "moments:cache_hit")

ROWS = (
    Row("stats-torchvision", "mean and std, against a DataLoader loop", LOOPS, OURS, at_least=5),
    Row("stats-opencv", "mean and std, against an OpenCV pool", POOL, OURS, at_least=2),
    Row("stats-cached", "cached mean and std of 100,000 files", HIT, CACHED, at_most=1, figure="hit_s", unit="s"),
)
