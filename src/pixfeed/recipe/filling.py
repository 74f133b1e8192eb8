"""Steps that add pixels of a colour that the caller gives."""

from collections.abc import Sequence
from typing import Any

from pixfeed.recipe.step import Step

Fill = float | Sequence[float]


def check_fill(step: Step, fill: Any, count: int | None, levels: bool) -> None:
    if count and len(fill) not in (1, count):
        raise ValueError(f"{step} has {len(fill)} fill values for {count} channels. Give one, or one for each")
    if levels and not all(0 <= value <= 255 and value.is_integer() for value in fill):
        raise ValueError(
            f"{step} pads 8-bit pixels, so fill must be whole numbers from 0 to 255. Steps after Normalize take any"
        )


class Filling(Step):
    fill: Any

    def check(self, channels: str, count: int | None, levels: bool) -> None:
        super().check(channels, count, levels)
        check_fill(self, self.fill, count, levels)
