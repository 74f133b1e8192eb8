"""Which of a job's processes this is."""

import os
import sys
from dataclasses import dataclass

from pixfeed.recipe.arguments import whole_number

# Each launcher's variables for the rank, the number of ranks, and how many of them share this machine.
_LAUNCHERS = (
    ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"),
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
    ("PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),
    # Not SLURM_NTASKS, which a lone process in a batch script sees too.
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "SLURM_NTASKS_PER_NODE"),
)


@dataclass(frozen=True, slots=True)
class Ranks:
    rank: int = 0
    world_size: int = 1


def given_ranks(rank: int | None, world_size: int | None) -> Ranks | None:
    if rank is None and world_size is None:
        return None
    if rank is None or world_size is None:
        raise ValueError("Give both rank and world_size, or neither")
    world_size = whole_number("world_size", world_size, 1)
    return Ranks(whole_number("rank", rank, 0, world_size - 1), world_size)


def found_ranks() -> Ranks:
    """As `torch.distributed` or else the launcher says now. This imports nothing and waits for no other rank."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return Ranks(distributed.get_rank(), distributed.get_world_size())
    if launcher := _launcher():
        rank, world_size = map(_number, launcher[:2])
        if rank == -1:  # as many scripts write "not distributed"
            return Ranks()
        if not 0 <= rank < world_size:
            raise ValueError(
                f"The environment has {launcher[0]}={rank} and {launcher[1]}={world_size}, but ranks count from 0. "
                "Correct them, or pass rank and world_size"
            )
        return Ranks(rank, world_size)
    return Ranks()


def ranks_on_this_machine() -> int:
    """Where the launcher does not say, one for each accelerator, or else all of them."""
    if (world_size := found_ranks().world_size) == 1:
        return 1
    if (launcher := _launcher()) and os.environ.get(launcher[2], "").isdecimal():
        return max(_number(launcher[2]), 1)
    torch = sys.modules.get("torch")
    return min(world_size, (torch and torch.cuda.device_count()) or world_size)


def _launcher() -> tuple[str, str, str] | None:
    # A shell from `srun --pty` has the variables of a task, and no other task runs what is typed there.
    launchers = _LAUNCHERS[:-1] if "SLURM_PTY_PORT" in os.environ else _LAUNCHERS
    return next((names for names in launchers if os.environ.get(names[0]) and os.environ.get(names[1])), None)


def _number(name: str) -> int:
    try:
        return int(os.environ[name])
    except ValueError:
        raise ValueError(
            f"The environment has {name}={os.environ[name]!r:.40}, which is no whole number. "
            "Correct it, or pass rank and world_size"
        ) from None
