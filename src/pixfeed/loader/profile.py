"""Where a loader's time goes."""

from collections import Counter
from dataclasses import dataclass

STAGES = ("reading", "planning", "rendering", "pillow")


@dataclass(frozen=True, slots=True)
class Profile:
    """Totals since the loader was made. Subtract an earlier one to get those of a stretch."""

    seconds: dict[str, float]
    """Summed over the threads. "rendering" is the fast path and all resampling; "pillow" is other decoding."""
    fast_files: int
    """How many files the fast path decoded."""
    slow_files: int
    """How many Pillow decoded."""
    waited: float
    """Seconds that the loop spent waiting for batches."""
    worked: float
    """Seconds that it spent on them: from getting one to asking for the next."""
    cached_files: int = 0
    """How many came from the loader's cache."""

    @classmethod
    def of(cls, tally: Counter[str]) -> Profile:
        seconds = {stage: tally[stage] / 1e9 for stage in STAGES}
        return cls(seconds, tally["fast"], tally["slow"], tally["waited"] / 1e9, tally["worked"] / 1e9, tally["cached"])

    @property
    def waiting_share(self) -> float:
        """The part of the loop's time that a loader of unlimited speed would save, from 0 to 1."""
        return self.waited / ((self.waited + self.worked) or 1)

    def __sub__(self, earlier: Profile) -> Profile:
        return Profile(
            {stage: total - earlier.seconds[stage] for stage, total in self.seconds.items()},
            self.fast_files - earlier.fast_files,
            self.slow_files - earlier.slow_files,
            self.waited - earlier.waited,
            self.worked - earlier.worked,
            self.cached_files - earlier.cached_files,
        )

    def __str__(self) -> str:
        stages = ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in self.seconds.items())
        return f"The loop waited {self.waited:.2f} s, {self.waiting_share:.0%} of its time. The threads: {stages}."
