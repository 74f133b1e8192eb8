"""Screens the peers, lets the fastest alternate with pixfeed, and takes medians."""

import math
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from .contenders.meters import Figures
from .environments import Unavailable
from .table import Contender, Row

CLOSE = 0.75  # A runner-up is a finalist too, if it was screened at this share of the best rate.
RATE = "images_per_s"
Run = Callable[[Contender], Figures]


@dataclass
class Record:
    """Everything that one contender did in one contest."""

    same_files: bool
    screening: Figures | None = None
    runs: list[Figures] = field(default_factory=list)
    failure: str | None = None

    def median(self, figure: str) -> float | None:
        return statistics.median(run[figure] for run in self.runs) if self.runs else None


def _finalists(screened: dict[Contender, Figures]) -> list[Contender]:
    def efficiency(peer: Contender) -> float:
        return screened[peer][RATE] / (screened[peer].get("busy_cores") or 1)

    fastest = sorted(screened, key=lambda peer: screened[peer][RATE], reverse=True)[:2]
    chosen = [peer for peer in fastest if screened[peer][RATE] >= CLOSE * screened[fastest[0]][RATE]]
    # The one that does most with a second of CPU may only have been disturbed.
    thriftiest = max(screened, key=efficiency, default=None)
    return chosen if thriftiest is None or thriftiest in chosen else [*chosen, thriftiest]


def hold_contest(
    ours: Sequence[Contender], peers: Sequence[Contender], rounds: int, run: Run, screen: Run, limit: float = math.inf
) -> dict[str, Record]:
    """No further round starts after `limit` seconds of them."""
    records = {contender.name: Record(contender.same_files) for contender in (*ours, *peers)}

    def attempt(contender: Contender, run: Run = run) -> Figures | None:
        record = records[contender.name]
        if record.failure is None:
            try:
                return run(contender)
            except Unavailable as error:
                record.failure = str(error)
        return None

    finalists = [peer for peer in peers if peer.same_files]
    must_choose = len(finalists) > 1
    for peer in peers:
        if must_choose or not peer.same_files:
            records[peer.name].screening = attempt(peer, screen)
    if must_choose:
        finalists = _finalists({peer: figures for peer in finalists if (figures := records[peer.name].screening)})

    order, began = [*finalists[:1], *ours, *finalists[1:]], time.monotonic()
    for number in range(rounds):
        # Reversing every other round cancels a steady drift in the machine's speed.
        for contender in order[::-1] if number % 2 else order:
            if contender.primed and number == 0:
                attempt(contender)
            if figures := attempt(contender):
                records[contender.name].runs.append(figures)
        if time.monotonic() - began > limit:
            break
    return records


def judge(row: Row, records: dict[str, Record]) -> dict[str, Any]:
    """A row's result beside its target. Whatever could not be measured is None."""
    ours = records[row.ours.name]
    value = None if ours.failure else ours.median(row.figure)
    # The screening chose the finalists, so its figures lean high and stay out of the medians.
    rates = {
        peer.name: rate
        for peer in row.contest.peers
        if peer.name in records and (rate := records[peer.name].median(RATE))
    }
    peer = max(rates, key=rates.__getitem__, default=None)
    ratio, by_round = None, []
    if value is not None and peer is not None:
        ratio = value / rates[peer]
        by_round = [a[RATE] / b[RATE] for a, b in zip(ours.runs, records[peer].runs, strict=False)]
    result, met = ratio if row.contest.peers else value, None
    if result is not None and row.at_least is not None:
        met = result >= row.at_least
    elif result is not None and row.at_most is not None:
        met = result <= row.at_most
    return {
        "name": row.name,
        "title": row.title,
        "contest": row.contest.name,
        "pixfeed": value,
        "unit": row.unit,
        "peer": peer,
        "peer_rate": None if peer is None else rates[peer],
        "ratio": ratio,
        "ratio_by_round": by_round,
        "at_least": row.at_least,
        "at_most": row.at_most,
        "met": met,
        "failure": ours.failure,
    }
