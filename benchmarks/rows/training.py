"""What a training loop costs the loader."""

from functools import partial

from ..inputs import Inputs
from ..table import Contender, Contest, Row

PHOTOS = Contest("training", "train", Inputs.photos)
ARRAYS = Contest("training-arrays", "arrays", Inputs.nothing, batch=256)

TENSORS = Contender("pixfeed/torch", "training:tensors")
BUSY_FIRST = Contender("pixfeed/busy-first", "training:busy_loop", "first")
BUSY_LATER = Contender("pixfeed/busy-later", "training:busy_loop", "later")

cost = partial(Row, figure="cost", unit="%")

ROWS = (
    cost("torch-photos", 'rate lost to to="torch"', PHOTOS, TENSORS, at_most=3),
    cost("torch-arrays", "the same with 32×32 arrays", ARRAYS, TENSORS, at_most=3),
    cost("busy-first", "rate lost beside a loop that holds the GIL, first epoch", PHOTOS, BUSY_FIRST, at_most=15),
    cost("busy-later", "the same in later epochs", PHOTOS, BUSY_LATER, at_most=15),
)
