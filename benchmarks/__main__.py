"""The command: `python -m benchmarks FOLDER`."""

import json
import math
import os
import platform
import re
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

from .compare import hold_contest, judge
from .contenders.job import Job
from .contenders.meters import Figures
from .inputs import Inputs
from .processes import ROOT, run_once
from .report import number, render
from .rows import ROWS
from .table import Contender, Row

BUILD = ROOT / "build" / "benchmarks"


def select(wanted: str | None, names: Iterable[str]) -> set[str]:
    """The names that a comma-separated list asks for. A word that is no name stands for its family."""
    known = list(dict.fromkeys(names))
    if wanted is None:
        return set(known)
    chosen = set()
    for word in map(str.strip, wanted.split(",")):
        family = [word] if word in known else [name for name in known if name.startswith((f"{word}-", f"{word}/"))]
        if not family:
            raise typer.BadParameter(f"{word!r} is none of: {', '.join(known)}")
        chosen.update(family)
    return chosen


def run_contest(
    rows: list[Row], peers: set[str], inputs: Inputs, envs: Path, rounds: int, seconds: float, threads: int
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The details of the contest that `rows` share, and each row's result."""
    contest = rows[0].contest
    files, threads = contest.files(inputs), contest.threads or threads
    batch = min(contest.batch, contest.batch_per_thread * threads)
    sizes = [len(Path(file).read_bytes()) for file in files]  # which also fills the page cache
    repeats = math.ceil(batch / max(len(files), 1))
    job = Job(contest.workload, files * repeats, "", batch, threads, seconds, str(inputs.work), 0)

    def run(contender: Contender) -> Figures:
        figures = run_once(contender, job, envs)
        shown = ", ".join(f"{key} {number(value)}" for key, value in figures.items())
        print(f"{contest.name}, {contender.name}: {shown}", file=sys.stderr)
        return figures

    ours = list(dict.fromkeys(row.ours for row in rows))
    records = hold_contest(ours, [peer for peer in contest.peers if peer.name in peers], rounds, run)
    details = {
        "files": len(files),
        "mean_kb": sum(sizes) / max(len(sizes), 1) / 1e3,
        "batch": batch,
        "threads": threads,
        "contenders": {name: asdict(record) for name, record in records.items()},
    }
    return details, [judge(row, records) for row in rows]


def main(
    folder: Annotated[Path, typer.Argument(exists=True, file_okay=False, help="Photos, at any depth.")],
    detection: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Other photos for the letterbox row.")
    ] = None,
    rows: Annotated[str | None, typer.Option(help=f"Some of: {', '.join(row.name for row in ROWS)}.")] = None,
    peers: Annotated[str | None, typer.Option(help="Only these, as in 'dali,opencv/linear'.")] = None,
    rounds: Annotated[int, typer.Option(min=0, help="Runs of each finalist. 0 only screens the peers.")] = 3,
    seconds: Annotated[float, typer.Option(min=0.1, help="The timed stretch of each run.")] = 3,
    threads: Annotated[int, typer.Option(min=1, help="For every contender.")] = len(os.sched_getaffinity(0)),
    envs: Annotated[Path, typer.Option(file_okay=False, help="The peers' virtual environments.")] = BUILD / "envs",
    work: Annotated[Path, typer.Option(file_okay=False, help="Derived photos, containers and logs.")] = BUILD / "work",
    as_json: Annotated[bool, typer.Option("--json", help="Print every run's figures as JSON.")] = False,
) -> None:
    """Time pixfeed beside other loaders. Example: python -m benchmarks photos --rows train,eval"""
    row_names = select(rows, (row.name for row in ROWS))
    chosen = [row for row in ROWS if row.name in row_names]
    peer_names = select(peers, (peer.name for row in chosen for peer in row.contest.peers))
    inputs = Inputs(folder, detection, work.absolute())
    try:
        inputs.photos(), inputs.detection_photos()
    except OSError as error:
        raise typer.BadParameter(str(error)) from None
    work.mkdir(parents=True, exist_ok=True)

    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    results: dict[str, Any] = {
        "cpu": cpu[1] if cpu else platform.machine(),
        "cpus": len(os.sched_getaffinity(0)),
        "python": platform.python_version(),
        "rounds": rounds,
        "seconds": seconds,
        "contests": {},
        "rows": [],
    }
    for contest in dict.fromkeys(row.contest for row in chosen):
        group = [row for row in chosen if row.contest == contest]
        details, judged = run_contest(group, peer_names, inputs, envs.absolute(), rounds, seconds, threads)
        results["contests"][contest.name] = details
        results["rows"] += judged
    print(json.dumps(results, indent=2) if as_json else render(results))
    if any(row["failure"] for row in results["rows"]):
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
