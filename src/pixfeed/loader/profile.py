"""Where a loader's time goes."""

from collections import Counter
from dataclasses import dataclass

STAGES = ("reading", "planning", "rendering", "pillow")


@dataclass(frozen=True, slots=True)
class Profile:
    seconds: dict[str, float]
    """Summed over the threads. "rendering" is the JPEG fast path and all resampling; "pillow" is other decoding."""
    fast_files: int
    """How many files the JPEG fast path decoded."""
    slow_files: int
    """How many Pillow decoded."""

    @classmethod
    def of(cls, tally: Counter[str]) -> "Profile":
        return cls({stage: tally[stage] / 1e9 for stage in STAGES}, tally["fast"], tally["slow"])
