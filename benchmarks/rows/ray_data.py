"""Ray Data on a cluster of one machine."""

from ..inputs import Inputs
from ..table import Contender, Contest, Row

PEERS = tuple(Contender(f"read_images/{way}", "ray_data:read_images", way, "ray") for way in ("map", "map_batches"))
RAY = Contest("ray", "train", Inputs.photos, PEERS)

ROWS = (
    Row("ray-dataset", "train, as a Ray data set", RAY, Contender("pixfeed/dataset", "ray_data:ours"), at_least=2),
    Row("ray-map", "train, in Ray's map_batches", RAY, Contender("pixfeed/map", "ray_data:ours", "map"), at_least=2),
)
