"""What `check` finds."""

from collections import Counter
from dataclasses import dataclass, field
from typing import ClassVar

from pixfeed.loader.batch import Skipped
from pixfeed.sources import Ignored


@dataclass(slots=True)
class Findings:
    """Samples that have something in common: how many for each reason, and the keys of the first."""

    KEPT: ClassVar[int] = 1000

    reasons: Counter[str] = field(default_factory=Counter)
    examples: list[tuple[str, str]] = field(default_factory=list)  # key and reason

    @property
    def count(self) -> int:
        return self.reasons.total()

    def add(self, key: str, reason: str) -> None:
        self.reasons[reason] += 1
        if len(self.examples) < self.KEPT:
            self.examples.append((key, reason))


@dataclass(slots=True)
class Report:
    """All but `count` and `broken` are about the samples that can be decoded."""

    count: int
    ignored: Ignored
    broken: list[Skipped] = field(default_factory=list)
    formats: Counter[str] = field(default_factory=Counter)
    sizes: Counter[tuple[int, int]] = field(default_factory=Counter)  # upright height and width
    classes: dict[str, int] = field(default_factory=dict)  # by name, or by number where they have none
    unlabelled: int = 0  # in a detection set, the images without boxes; `classes` then counts boxes
    boxes: Findings = field(default_factory=Findings)  # the faults of a detection set's labels, each with its place
    slow: Findings = field(default_factory=Findings)  # files that the fast path leaves to Pillow
    narrow: Findings = field(default_factory=Findings)  # 16-bit images that span under a quarter of their range
    narrow_range: tuple[int, int] | None = None  # the lowest and highest value in those
