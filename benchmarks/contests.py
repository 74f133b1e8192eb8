"""Holds contests with the command's settings."""

import math
import sys
import time
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from . import screenings
from .compare import hold_contest, judge
from .contenders.job import Job
from .contenders.meters import Figures
from .inputs import Inputs
from .processes import Runner
from .report import number
from .table import Contender, Row

SCREENING_S = 0.5  # the least that is timed
# Threads that each fill a batch deliver in bursts, so the fewest batches to time follow their number.
BURSTS, SCREENING_BURSTS = 4, 3


@dataclass(frozen=True)
class Session:
    runner: Runner
    inputs: Inputs
    cpu: str
    peers: set[str]
    rounds: int
    seconds: float
    limit: float
    threads: int
    rescreen: bool
    fresh: bool

    def hold(self, rows: list[Row]) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        """The details of the contest that `rows` share, and each row's result."""
        contest, began = rows[0].contest, time.monotonic()
        files, threads = contest.files(self.inputs), contest.threads or self.threads * contest.crowding
        batch = min(contest.batch, contest.batch_per_thread * threads) if contest.batch_per_thread else contest.batch
        sizes = [len(Path(file).read_bytes()) for file in files]  # which also fills the page cache
        repeated = files * math.ceil(batch / max(len(files), 1))
        work, fewest = str(self.inputs.work), BURSTS * max(threads, 2)
        job = Job(contest.workload, repeated, "", batch, threads, self.seconds, work, None, contest.cold, fewest)

        def run(contender: Contender, job: Job = job) -> Figures:
            figures = self.runner.run(contender, job, self.fresh or not contest.peers)
            shown = ", ".join(f"{key} {number(value)}" for key, value in figures.items())
            print(f"{time.monotonic() - began:3.0f} s {contest.name}, {contender.name}: {shown}", file=sys.stderr)
            return figures

        def screen(peer: Contender) -> Figures:
            place = screenings.place_of(peer, job, self.cpu)
            fewest = SCREENING_BURSTS * max(threads, 2)
            brief = replace(job, seconds=SCREENING_S, fewest_batches=fewest, is_screening=True)
            brief = replace(brief, batch=batch // 2) if batch >= 64 else brief  # Slow peers would take seconds.
            return (not self.rescreen and screenings.recall(place)) or screenings.remember(place, run(peer, brief))

        ours = list(dict.fromkeys(row.ours for row in rows))
        peers = [peer for peer in contest.peers if peer.name in self.peers]
        records = hold_contest(ours, peers, self.rounds, run, screen, self.limit * len(ours))
        details = {
            "files": len(files),
            "mean_kb": sum(sizes) / max(len(sizes), 1) / 1e3,
            "batch": batch,
            "threads": threads,
            "contenders": {name: asdict(record) for name, record in records.items()},
        }
        return details, [judge(row, records) for row in rows]
