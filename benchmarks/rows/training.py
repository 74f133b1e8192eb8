"""What a training loop costs the loader, and how far one process scales."""

from functools import partial

from ..inputs import Inputs
from ..table import Contender, Contest, Row

PHOTOS = Contest("training", "train", Inputs.photos)
ARRAYS = Contest("training-arrays", "arrays", Inputs.nothing, batch=256)
# With one thread, no sample finds the GIL held by a thread that only waits for a CPU.
ALONE = Contest("serial", "train", Inputs.photos, threads=1)

TENSORS = Contender("pixfeed/torch", "training:tensors")
BUSY_FIRST = Contender("pixfeed/busy-first", "training:busy_loop", "first")
BUSY_LATER = Contender("pixfeed/busy-later", "training:busy_loop", "later")
SERIAL_FIRST = Contender("pixfeed/serial-first", "training:serial_share", "first")
SERIAL_LATER = Contender("pixfeed/serial-later", "training:serial_share", "later")

cost = partial(Row, figure="cost", unit="%")
share = partial(Row, figure="serial", unit="%")
cores = partial(Row, figure="cores", unit="cores")

ROWS = (
    cost("torch-photos", 'rate lost to to="torch"', PHOTOS, TENSORS, at_most=3),
    cost("torch-arrays", "the same with 32×32 arrays", ARRAYS, TENSORS, at_most=3),
    cost("busy-first", "rate lost beside a loop that holds the GIL, first epoch", PHOTOS, BUSY_FIRST, at_most=15),
    cost("busy-later", "the same in later epochs", PHOTOS, BUSY_LATER, at_most=15),
    share("serial-first", "CPU time under the GIL, first epoch", ALONE, SERIAL_FIRST),
    cores("serial-first-cores", "where one process then stops scaling", ALONE, SERIAL_FIRST),
    share("serial-later", "CPU time under the GIL, later epochs", ALONE, SERIAL_LATER),
    cores("serial-later-cores", "where one process then stops scaling", ALONE, SERIAL_LATER),
)
