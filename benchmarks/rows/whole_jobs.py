"""Functions and commands that do a whole job, beside what a user would write in their place."""

from ..inputs import Inputs
from ..table import Contender, Contest, Row

CALL, FUNCTION = Contender("pixfeed", "whole_jobs:call"), Contender("opencv/pool", "whole_jobs:function", "", "opencv")
COMMAND, SCRIPT = Contender("pixfeed", "whole_jobs:command"), Contender("script", "whole_jobs:script", "", "opencv")
CALLS = {"check": "pf.check", "pack": "pf.pack to a tar file", "shrink": "pf.pack, shrinking to 256"}
FOLDERS = {"small": (Inputs.few, "20 photos"), "large": (Inputs.many, "4,000 photos")}
DATALOAD = tuple(Contender(f"torch/{way}", "dataload:with_torch", way, "torch") for way in ("whole", "parts"))


def _row(name: str, title: str, workload: str, files: object, ours: Contender, *peers: Contender) -> Row:
    return Row(name, title, Contest(name, workload, files, peers, batch=1), ours, at_least=2)


ROWS = (
    *(_row(f"call-{job}", title, job, Inputs.some, CALL, FUNCTION) for job, title in CALLS.items()),
    *(
        _row(f"command-{job}-{size}", f"`pixfeed {job}`, whole process, {title}", job, files, COMMAND, SCRIPT)
        for job in ("stats", "check", "pack", "calibrate")
        for size, (files, title) in FOLDERS.items()
    ),
    _row(
        "dataload",
        "dataload's mean and std of float arrays",
        "arrays",
        Inputs.nothing,
        Contender("pixfeed", "dataload:ours"),
        *DATALOAD,
    ),
)
