"""Batch sizes, thread counts and storage that are far from the usual."""

from ..inputs import Inputs
from ..peers import LEANEST, LEANEST_UNRESIZED
from ..table import Contender, Contest, Row
from .photos import FIRST, LATER

CONTESTS = {
    Contest("batch-1", "train", Inputs.photos, LEANEST, batch=1): (FIRST, "train, first epoch, batches of 1"),
    Contest("batch-1-thumbnails", "thumbnails", Inputs.thumbnails, LEANEST, batch=1): (LATER, "64×64, batches of 1"),
    Contest("batch-1024", "faces", Inputs.faces, LEANEST_UNRESIZED, batch=1024): (LATER, "112×112, batches of 1,024"),
    Contest("threads-1", "train", Inputs.photos, LEANEST, threads=1): (FIRST, "train, first epoch, one thread"),
    Contest("threads-many", "train", Inputs.photos, LEANEST, crowding=4): (
        FIRST,
        "train, 4 threads a core",
    ),
    Contest("cold", "train", Inputs.many, LEANEST, cold=True): (
        Contender("pixfeed", "ours:batches"),
        "train, first epoch, cold page cache",
    ),
}

ROWS = tuple(Row(contest.name, title, contest, ours, at_least=2) for contest, (ours, title) in CONTESTS.items())
