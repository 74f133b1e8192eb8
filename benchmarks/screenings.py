"""Remembers under `--work` how fast each peer was, so that later runs need only the finalists."""

import hashlib
import json
from pathlib import Path

from .contenders.job import Job
from .contenders.meters import Figures
from .environments import ENVIRONMENTS
from .table import Contender


def place_of(peer: Contender, job: Job, cpu: str) -> Path:
    """Another CPU, another version of the peer or other work has another place."""
    work = (job.workload, job.files, job.batch, job.threads, job.cold)
    key = (cpu, peer.entry, peer.variant, ENVIRONMENTS[peer.environment].packages if peer.environment else "", work)
    return Path(job.work, "screenings", f"{hashlib.sha256(repr(key).encode()).hexdigest()[:16]}.json")


def recall(place: Path) -> Figures | None:
    return json.loads(place.read_text()) if place.exists() else None


def remember(place: Path, figures: Figures) -> Figures:
    place.parent.mkdir(exist_ok=True)
    place.with_suffix(".partial").write_text(json.dumps(figures))
    place.with_suffix(".partial").replace(place)
    return figures
