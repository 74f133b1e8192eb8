"""Work so small that the cost of a call shows."""

from .. import peers
from ..inputs import Inputs
from ..table import Contender, Contest, Row
from .containers import OWN_CACHE
from .photos import LATER

ARRAYS = Contest("arrays", "arrays", Inputs.nothing, peers.TORCHVISION_ARRAYS)
SINGLE = Contest("single", "single", Inputs.photos, peers.TORCHVISION, batch=1, threads=1)
THUMBNAILS = Contest("thumbnails", "thumbnails", Inputs.thumbnails, peers.LEANEST)
FACES = Contest("faces", "faces", Inputs.faces, peers.LEANEST_UNRESIZED)
RECORDS = Contender("pixfeed/rec", "containers:later_epochs", "rec", variables=OWN_CACHE)

LIBRARIES = {"opencv": "opencv", "kornia": "opencv", "torchvision": "torch"}
DECODERS = tuple(Contender(name, "decoders:decoding", name, environment) for name, environment in LIBRARIES.items())


def _decoding(name: str, files: object) -> Row:
    contest = Contest(f"decode-{name}", "decode", files, DECODERS, batch=1, threads=1)
    return Row(contest.name, f"pf.decode(path), {name}", contest, Contender("pixfeed", "decoders:decoding"), at_least=2)


ROWS = (
    Row("arrays", "32×32 arrays: pad, crop, flip, normalise", ARRAYS, Contender("pixfeed", "ours:arrays"), at_least=20),
    Row("single", "recipe(path), one image at a time", SINGLE, Contender("pixfeed", "ours:single"), at_least=2),
    Row("thumbnails", "train on JPEGs of 64×64", THUMBNAILS, LATER, at_least=2),
    Row("faces-folder", "JPEGs of 112×112: flip, normalise", FACES, LATER, at_least=2),
    Row("faces-rec", "the same from RecordIO", FACES, RECORDS, at_least=2),
    _decoding("photos", Inputs.photos),
    _decoding("thumbnails", Inputs.thumbnails),
)
