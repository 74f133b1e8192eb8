"""The command: `python -m benchmarks FOLDER`."""

import json
import os
import platform
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any

import typer

from .contests import Session
from .inputs import Inputs
from .processes import ROOT, Runner
from .report import merged, render, summary
from .rows import ROWS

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


def _machine() -> dict[str, Any]:
    cpu = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    name = cpu[1] if cpu else platform.machine()
    return {"cpu": name, "cpus": len(os.sched_getaffinity(0)), "python": platform.python_version()}


def main(
    folder: Annotated[Path | None, typer.Argument(exists=True, file_okay=False, help="Photos, at any depth.")] = None,
    detection: Annotated[
        Path | None, typer.Option(exists=True, file_okay=False, help="Other photos for the letterbox row.")
    ] = None,
    rows: Annotated[str | None, typer.Option(help=f"Some of: {', '.join(row.name for row in ROWS)}.")] = None,
    without: Annotated[str | None, typer.Option(help="Rows to leave out.")] = None,
    peers: Annotated[str | None, typer.Option(help="Only these, as in 'dali,opencv/linear'.")] = None,
    rounds: Annotated[int, typer.Option(min=0, help="Runs of each finalist. 0 only screens the peers.")] = 3,
    seconds: Annotated[float, typer.Option(min=0.1, help="The timed stretch of each run.")] = 3,
    limit: Annotated[
        float, typer.Option(min=0, help="A contest starts no further round after so many seconds for each row.")
    ] = float("inf"),
    threads: Annotated[int, typer.Option(min=1, help="For every contender.")] = len(os.sched_getaffinity(0)),
    rescreen: Annotated[bool, typer.Option("--rescreen", help="Do not use remembered screenings.")] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Start Python for each run; show start and memory.")] = False,
    envs: Annotated[Path, typer.Option(file_okay=False, help="The peers' virtual environments.")] = BUILD / "envs",
    work: Annotated[Path, typer.Option(file_okay=False, help="Derived photos, containers and logs.")] = BUILD / "work",
    as_json: Annotated[bool, typer.Option("--json", help="Print every run's figures as JSON.")] = False,
    saved: Annotated[
        list[Path] | None, typer.Option(exists=True, dir_okay=False, help="Run nothing: print these --json results.")
    ] = None,
) -> None:
    """Time pixfeed beside other loaders. Example: python -m benchmarks photos --rows train,eval"""
    if bool(saved) == bool(folder):
        raise typer.BadParameter("give either a folder of photos or --saved")
    known = [row.name for row in ROWS]
    names = select(rows, known) - (select(without, known) if without else set())
    if saved:
        try:
            results = merged([json.loads(path.read_text()) for path in saved], names)
        except (ValueError, KeyError, TypeError) as error:
            raise typer.BadParameter(f"--saved takes what --json printed on one machine: {error}") from None
        print(json.dumps(results, indent=2) if as_json else summary(results))
        return
    chosen = [row for row in ROWS if row.name in names]
    peer_names = select(peers, (peer.name for row in chosen for peer in row.contest.peers))
    inputs = Inputs(folder, detection, work.absolute())
    try:
        inputs.photos(), inputs.detection_photos()
    except OSError as error:
        raise typer.BadParameter(str(error)) from None
    work.mkdir(parents=True, exist_ok=True)

    results = _machine() | {"seconds": seconds, "contests": {}, "rows": []}
    with Runner(envs.absolute()) as runner:
        session = Session(runner, inputs, results["cpu"], peer_names, rounds, seconds, limit, threads, rescreen, fresh)
        for contest in dict.fromkeys(row.contest for row in chosen):
            results["contests"][contest.name], judged = session.hold([row for row in chosen if row.contest == contest])
            results["rows"] += judged
            (work / "latest.json").write_text(json.dumps(results))  # in case the run is stopped
    print(json.dumps(results, indent=2) if as_json else render(results))
    if any(row["failure"] for row in results["rows"]):
        raise typer.Exit(1)


if __name__ == "__main__":
    typer.run(main)
