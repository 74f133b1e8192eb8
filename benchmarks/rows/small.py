"""Work so small that the cost of a call shows."""

from .. import peers
from ..inputs import Inputs
from ..table import Contender, Contest, Row

ARRAYS = Contest("arrays", "arrays", lambda inputs: [], peers.TORCHVISION_ARRAYS)
SINGLE = Contest("single", "single", Inputs.photos, peers.TORCHVISION, batch=1, threads=1)

ROWS = (
    Row("arrays", "32×32 arrays: pad, crop, flip, normalise", ARRAYS, Contender("pixfeed", "ours:arrays"), at_least=20),
    Row("single", "recipe(path), one image at a time", SINGLE, Contender("pixfeed", "ours:single"), at_least=2),
)
