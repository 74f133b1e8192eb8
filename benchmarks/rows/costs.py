"""What the main job costs besides its steady rate."""

from functools import partial

from ..inputs import Inputs
from ..table import Contender, Contest, Row

COSTS = Contest("costs", "train", Inputs.photos)

WARM = Contender("pixfeed/warm", "ours:start", primed=True)
COLD = Contender("pixfeed/cold", "ours:start", variables=(("NUMBA_CACHE_DIR", "{scratch}"),))
MEMORY = Contender("pixfeed/memory", "ours:memory", primed=True)
BARE = Contender("pixfeed/bare", "ours:memory", "bare", primed=True)
GIL = Contender("pixfeed/gil", "gil:outside_kernels", "first")
LATER = Contender("pixfeed/gil-later", "gil:outside_kernels", "later")

seconds = partial(Row, figure="first_batch_s", unit="s")
megabytes = partial(Row, figure="peak_mb", unit="MB")

ROWS = (
    seconds("first-batch", "first batch, from process start", COSTS, WARM, at_most=1.5),
    seconds("compile", "first batch, compiling every kernel", COSTS, COLD, at_most=20),
    megabytes("memory", "peak memory", COSTS, MEMORY),
    megabytes("memory-growth", "its rise from epoch 3 to 10", COSTS, MEMORY, figure="growth_mb"),
    megabytes("memory-bare", "peak memory with batches of one and no seek points", COSTS, BARE, at_most=250),
    Row(
        "gil", "CPU time outside the kernels per image, first epoch", COSTS, GIL, at_most=15, figure="gil_us", unit="µs"
    ),
    Row("serial-first", "its share of all CPU time", COSTS, GIL, figure="serial", unit="%"),
    Row("serial-first-cores", "where one process then stops scaling", COSTS, GIL, figure="cores", unit="cores"),
    Row("serial-later", "the same share in later epochs", COSTS, LATER, figure="serial", unit="%"),
    Row("serial-later-cores", "where one process then stops scaling", COSTS, LATER, figure="cores", unit="cores"),
)
