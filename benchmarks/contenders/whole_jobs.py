"""Jobs that take a folder of class folders, as a call or as a whole process. The workload is the job's name."""

import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from .job import Job
from .meters import Figures
from .workloads import CALIBRATED, PACKED_SIDE

OUTPUTS = {"pack": "out.tar", "shrink": "out.tar", "calibrate": "out.npy"}


def _count(job: Job) -> int:
    return min(len(job.files), CALIBRATED) if job.workload == "calibrate" else len(job.files)


def _timed(do: Callable[[str, str], object], job: Job) -> Figures:
    """`do` is given the folder, and a file to write. Its first run, which imports and compiles, does not count."""
    folder, times = str(Path(job.files[0]).parents[1]), []
    while sum(times[1:]) < job.seconds or len(times) < 2:
        with tempfile.TemporaryDirectory(dir=job.work) as scratch:
            out, start = Path(scratch, OUTPUTS.get(job.workload, "")), time.perf_counter()
            do(folder, str(out))
            times.append(time.perf_counter() - start)
            if job.workload in OUTPUTS and out.stat().st_size < 1024 * _count(job):
                raise ValueError(f"{out.stat().st_size} bytes cannot hold {_count(job)} images")
    del times[0]
    return {"images_per_s": _count(job) * len(times) / sum(times), "job_s": sum(times) / len(times)}


def _execute(*command: object) -> None:
    subprocess.run(list(map(str, command)), check=True)


def call(job: Job) -> Figures:
    import pixfeed as pf

    def do(folder: str, out: str) -> None:
        if job.workload != "check":
            pf.pack(folder, out, max_side=PACKED_SIDE if job.workload == "shrink" else None, threads=job.threads)
        elif pf.check(folder, threads=job.threads).broken:
            raise ValueError("a file is broken")

    return _timed(do, job)


def command(job: Job) -> Figures:
    def do(folder: str, out: str) -> None:
        arguments = {
            "stats": ["stats", folder, "--no-cache"],
            "check": ["check", folder],
            "pack": ["pack", folder, out],
            "calibrate": ["calibrate", folder, "--recipe", "imagenet-eval", "--count", _count(job), "--out", out],
        }
        _execute(program, *arguments[job.workload], "--threads", job.threads)

    program = shutil.which("pixfeed", path=sysconfig.get_path("scripts"))
    return _timed(do, job)


def function(job: Job) -> Figures:
    from .scripts import run

    return _timed(lambda folder, out: run(job.workload, folder, out, job.threads), job)


def script(job: Job) -> Figures:
    start = (sys.executable, "-m", f"{__package__}.scripts", job.workload)
    return _timed(lambda folder, out: _execute(*start, folder, out, job.threads), job)
