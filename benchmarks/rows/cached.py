"""Training from a cache of decoded pixels."""

from .. import peers
from ..inputs import Inputs
from ..table import Contender, Contest, Row

# Here both sides read the same pixels, so FFCV's raw mode is the peer.
CACHED = Contest("cache", "train", Inputs.photos, (*peers.variants("ffcv", "ffcv", "raw"),))
FILLING = Contest("cache-filling", "train", Inputs.photos)

MEMORY = Contender("pixfeed/memory", "cached:later_epochs", "memory")
FOLDER = Contender("pixfeed/folder", "cached:later_epochs", "folder")
FILL = Contender("pixfeed/fill", "cached:filling", "memory")

ROWS = (
    Row("cache-memory", "train, from a cache in memory", CACHED, MEMORY, at_least=2),
    Row("cache-folder", "train, from a cache in a folder", CACHED, FOLDER, at_least=2),
    Row("cache-filling", "rate lost while a first epoch fills it", FILLING, FILL, figure="cost", unit="%"),
)
