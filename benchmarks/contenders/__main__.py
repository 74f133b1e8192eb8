"""Measures contenders: `python -m benchmarks.contenders [MODULE…]`.

It imports the modules, and then forks a process for each order on its input and answers with that one's status.
"""

import contextlib
import importlib
import json
import multiprocessing
import os
import pkgutil
import signal
import sys
import traceback
from pathlib import Path
from typing import Any, NoReturn

from .job import Job
from .meters import steady_figures

PATIENCE_S = 600  # beyond the timed stretch: enough to pack a container or to compile


def _measure(order: dict[str, Any]) -> NoReturn:
    status, job = 1, Job(**order["job"])
    try:
        os.setpgid(0, 0)
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(order["log"], os.O_WRONLY | os.O_APPEND), 1)
        os.dup2(1, 2)
        os.environ.update(order["variables"])
        signal.alarm(PATIENCE_S + int(job.seconds))
        result = pkgutil.resolve_name(order["entry"])(job)
        figures = result if isinstance(result, dict) else steady_figures(result, job)
        Path(order["figures"]).write_text(json.dumps(figures))
        status = 0
    except BaseException:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        os._exit(status)


def main(*modules: str) -> None:
    multiprocessing.set_start_method("fork")  # The quickest start for the peers' workers.
    answers = os.dup(1)
    os.dup2(2, 1)  # Some libraries print when they are imported.
    for module in modules:
        importlib.import_module(module)
    for line in sys.stdin:
        if not (child := os.fork()):
            os.close(answers)
            _measure(json.loads(line))
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(child, signal.SIGKILL)  # its workers
        os.write(answers, b"%d\n" % status)


if __name__ == "__main__":
    main(*sys.argv[1:])
