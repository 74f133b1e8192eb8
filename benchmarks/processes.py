"""Runs one contender once, in a process of its own."""

import json
import os
import subprocess
import tempfile
import time
from contextlib import ExitStack
from dataclasses import asdict, replace
from pathlib import Path

from .contenders.job import Job
from .contenders.meters import Figures
from .environments import Unavailable, imports_of, python_of
from .table import Contender

ROOT = Path(__file__).resolve().parent.parent


class Runner(ExitStack):
    """Imports take longer than most runs, so runs are forked from a process of their environment that has made them."""

    def __init__(self, environments: Path) -> None:
        super().__init__()
        self._environments = environments
        self._parents: dict[str | None, subprocess.Popen[str]] = {}

    def run(self, contender: Contender, job: Job, fresh: bool = False) -> Figures:
        """A `fresh` run starts Python anew, so that its start and its memory can be measured."""
        if contender.cpu_flag and contender.cpu_flag not in Path("/proc/cpuinfo").read_text().split():
            raise Unavailable(f"this CPU has no {contender.cpu_flag}")
        name = contender.environment
        python = python_of(self._environments, name)
        with ExitStack() as this_run:
            scratch = this_run.enter_context(tempfile.TemporaryDirectory(dir=job.work))
            figures, log = Path(scratch, "figures.json"), Path(scratch, "log")
            log.touch()
            variables = {key: text.format(work=job.work, scratch=scratch) for key, text in contender.variables}
            job = replace(job, variant=contender.variant, started=time.monotonic() if fresh else None)
            if fresh or any(key.startswith("NUMBA_") for key in variables):  # It reads them when it is imported.
                parent = this_run.enter_context(_start(python, (), log))
            elif (parent := self._parents.get(name)) is None or parent.poll() is not None:
                parent = self._parents[name] = self.enter_context(_start(python, imports_of(name), log))
            order = {"entry": f"benchmarks.contenders.{contender.entry}", "job": asdict(job), "variables": variables}
            status = _ask(parent, json.dumps(order | {"figures": str(figures), "log": str(log)}))
            if figures.exists():
                return json.loads(figures.read_text())
            kept = log.replace(Path(job.work, f"{job.workload}-{contender.name.replace('/', '-')}.log"))
        lines = kept.read_text(errors="replace").strip().splitlines() or [""]
        cause = next((line for line in reversed(lines) if "Error" in line), lines[-1])
        raise Unavailable(f"ended with status {status}: {cause.strip()[:200]} (see {kept})")


def _start(python: str, imports: tuple[str, ...], log_path: Path) -> subprocess.Popen[str]:
    variables = dict(os.environ)
    variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or every start would compile its imports again
    command, pipe = [python, "-m", "benchmarks.contenders", *imports], subprocess.PIPE
    with log_path.open("a") as log:
        return subprocess.Popen(command, cwd=ROOT, env=variables, stdin=pipe, stdout=pipe, stderr=log, text=True)


def _ask(parent: subprocess.Popen[str], order: str) -> int:
    try:
        os.write(parent.stdin.fileno(), f"{order}\n".encode())
        return int(parent.stdout.readline())
    except BrokenPipeError, ValueError:  # An import has failed.
        return parent.wait()
