"""How many CPUs this process may really use."""

import math
import os
from contextlib import suppress
from pathlib import Path, PurePosixPath

from pixfeed.recipe.arguments import whole_number

MAX_THREADS = 1024
READERS = 32  # by default: further threads, which only wait for a slow disk


def checked_threads(threads: int | None) -> int | None:
    return None if threads is None else whole_number("threads", threads, 1, MAX_THREADS)


def usable_cpus(root: Path = Path("/")) -> int:
    """The CPUs that the process may run on, or its container's quota if that is less."""
    return max(min([os.process_cpu_count() or 1, *map(math.ceil, _quotas(root))]), 1)


def share_of_cpus(ranks: int, root: Path = Path("/")) -> int:
    """One rank's part of the CPUs, rounded up. A rank that its launcher has pinned to its own keeps them all."""
    own = usable_cpus(root)
    if ranks == 1:
        return own
    shared = own
    with suppress(AttributeError, OSError):
        shared = len(os.sched_getaffinity(0) | os.sched_getaffinity(os.getppid()))
    return max(min(own, math.ceil(min([shared, *_quotas(root)]) / ranks)), 1)


def control_groups(controller: str, root: Path = Path("/")) -> list[Path]:
    """The folders of the process's control group and of each above it, in version 2 or version 1."""
    folders = []
    with suppress(OSError, ValueError):
        for line in (root / "proc/self/cgroup").read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                top = root / "sys/fs/cgroup" / (controller if controllers else "")
                group = PurePosixPath(path.lstrip("/"))
                folders += [top / level for level in (group, *group.parents)]
    return folders


def _quotas(root: Path) -> list[float]:
    quotas = []
    for folder in control_groups("cpu", root):
        for names in (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us")):
            with suppress(OSError, ValueError):  # No limit is written as "max" or as -1.
                quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                quotas += [quota / period] * (quota > 0 < period)
    return quotas
