"""Runs one contender once, in a process of its own."""

import contextlib
import json
import os
import subprocess
import tempfile
import time
from dataclasses import asdict, replace
from pathlib import Path

import psutil

from .contenders.job import Job
from .contenders.meters import Figures
from .environments import Unavailable, python_of
from .table import Contender

ROOT = Path(__file__).resolve().parent.parent
PATIENCE_S = 600  # beyond the timed stretch: enough to pack a container or to compile


def _stop(process: subprocess.Popen[bytes]) -> None:
    for member in [*psutil.Process(process.pid).children(recursive=True), process]:
        with contextlib.suppress(psutil.NoSuchProcess):
            member.kill()


def run_once(contender: Contender, job: Job, environments: Path) -> Figures:
    if contender.cpu_flag and contender.cpu_flag not in Path("/proc/cpuinfo").read_text().split():
        raise Unavailable(f"this CPU has no {contender.cpu_flag}")
    python = python_of(environments, contender.environment)
    with tempfile.TemporaryDirectory(dir=job.work) as scratch:
        job_path, figures_path, log_path = (Path(scratch, name) for name in ("job.json", "figures.json", "log"))
        variables = os.environ | {key: text.format(work=job.work, scratch=scratch) for key, text in contender.variables}
        variables.pop("PYTHONDONTWRITEBYTECODE", None)  # or every start would compile its imports again
        entry = f"benchmarks.contenders.{contender.entry}"
        command = [python, "-m", "benchmarks.contenders", entry, job_path, figures_path]
        job_path.write_text(json.dumps(asdict(replace(job, variant=contender.variant, started=time.monotonic()))))
        with (
            log_path.open("w") as log,
            subprocess.Popen(command, cwd=ROOT, env=variables, stdout=log, stderr=log) as process,
        ):
            try:
                process.wait(PATIENCE_S + job.seconds)
            except subprocess.TimeoutExpired:
                _stop(process)
        if figures_path.exists():
            return json.loads(figures_path.read_text())
        kept = log_path.replace(Path(job.work, f"{job.workload}-{contender.name.replace('/', '-')}.log"))
    lines = kept.read_text(errors="replace").strip().splitlines() or [""]
    cause = next((line for line in reversed(lines) if "Error" in line), lines[-1])
    raise Unavailable(f"ended with status {process.returncode}: {cause.strip()[:200]} (see {kept})")
