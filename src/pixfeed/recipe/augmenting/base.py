"""What the augmentations share."""

from typing import Any

import numpy as np

from pixfeed.recipe import arguments
from pixfeed.recipe.step import Step


class Augmentation(Step):
    """Evaluation leaves it out, unless it does the same every time."""

    selective = True

    @property
    def is_random(self) -> bool:
        return True

    def for_eval(self) -> tuple[Step, ...]:
        return () if self.is_random or getattr(self, "p", 1) == 0 else (self,)


class OnColours(Augmentation):
    needs_levels = True

    def check(self, channels: str, count: int | None, levels: bool) -> None:
        if count not in (None, 1, 3, 4):
            raise ValueError(f"{self} works on grey or colour images, and these have {count} channels. Leave it out")


def limits(name: str, given: Any, centre: float = 0, least: float = -np.inf, most: float = np.inf) -> tuple[float, ...]:
    """(low, high), from that or from how far they lie from `centre`."""
    values = arguments.numbers(name, given)
    if len(values) == 1 and values[0] >= 0:
        values = max(centre - values[0], least), centre + values[0]
    if len(values) != 2 or not least <= values[0] <= values[1] <= most:
        within = f" with {least:g} <= low <= high" if least > -np.inf else " with low <= high"
        raise ValueError(
            f"{name} must be a number that is not negative, or (low, high){within}"
            f"{f' <= {most:g}' if most < np.inf else ''}, got {given!r}"
        )
    return values


def varies(*ranges: Any) -> bool:
    return any(len(set(pair)) > 1 for pair in ranges if pair)
