"""The parts that a row of the table is declared with."""

from collections.abc import Callable
from dataclasses import dataclass

from .inputs import Inputs


@dataclass(frozen=True)
class Contender:
    """A function under `contenders/` that takes a `Job`, and returns endless batches or a dict of figures."""

    name: str
    entry: str  # "module:function"
    variant: str = ""
    environment: str | None = None  # None is the Python that runs the benchmarks
    variables: tuple[tuple[str, str], ...] = ()  # "{work}" is the work folder, "{scratch}" a new, empty one
    same_files: bool = True  # a loader that reads other pixels is shown, but is never the peer
    primed: bool = False  # run once unrecorded first, where a cold cache would change the figure
    cpu_flag: str | None = None  # what /proc/cpuinfo must list


@dataclass(frozen=True)
class Contest:
    """A workload on some files. Rows with the same contest share its peers' runs."""

    name: str
    workload: str
    files: Callable[[Inputs], list[str]]
    peers: tuple[Contender, ...] = ()
    batch: int = 64
    batch_per_thread: int | None = None  # a further limit, where whole batches would take seconds
    threads: int | None = None  # None is the run's own count
    crowding: int = 1  # a factor on the run's own count
    cold: bool = False  # whether the files leave the page cache before each run, which then reads each once


@dataclass(frozen=True)
class Row:
    """With peers, a row's result is pixfeed's rate over the peer's. Without, it is pixfeed's figure."""

    name: str
    title: str
    contest: Contest
    ours: Contender
    at_least: float | None = None
    at_most: float | None = None
    figure: str = "images_per_s"
    unit: str = "images/s"
