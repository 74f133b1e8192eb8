"""Steps that move pixels without changing them: crops, padding and flips."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from pixfeed.kernels.records import PAD_MODES
from pixfeed.recipe import arguments
from pixfeed.recipe.draws import Draws
from pixfeed.recipe.filling import Fill, Filling
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.step import Step


def _checked_filling(fill: Any, mode: Any) -> dict[str, Any]:
    fill, mode = arguments.numbers("fill", fill), arguments.choice("padding_mode", mode, PAD_MODES)
    if mode != "constant" and any(fill):
        raise ValueError(f'fill is only used with padding_mode="constant", got fill={fill} and {mode!r}')
    return {"fill": fill, "padding_mode": mode}


def _checked_padding(padding: Any) -> int | tuple[int, ...]:
    amounts = arguments.lengths("padding", padding, (1, 2, 4), least=0)
    return amounts[0] if len(amounts) == 1 else amounts


def _pad(plan: Plan, padding: Any, mode: str, fill: Any) -> None:
    left, top, right, bottom = (padding,) * 4 if isinstance(padding, int) else padding * (4 // len(padding))
    plan.pad(np.array((top, left)), np.array((bottom, right)), mode, fill)


@dataclass(frozen=True, repr=False)
class Pad(Filling):
    """Pad all sides, (left and right, top and bottom), or (left, top, right, bottom).

    `fill` is in the order of the recipe's channels. `padding_mode` may also be "edge", "reflect" or "symmetric".
    """

    padding: int | Sequence[int]
    fill: Fill = 0
    padding_mode: str = "constant"

    def __post_init__(self) -> None:
        self._keep(padding=_checked_padding(self.padding), **_checked_filling(self.fill, self.padding_mode))

    def plan(self, plan: Plan, draws: Draws) -> None:
        _pad(plan, self.padding, self.padding_mode, self.fill)


@dataclass(frozen=True, repr=False)
class CenterCrop(Step):
    """Keep the middle. An image that is too small is padded with 0, or without `pad_if_needed` is an error.

    Half of an odd margin is rounded to the "even" number, as in torchvision, or with "floor" down.
    """

    size: int | Sequence[int]
    rounding: str = "even"
    pad_if_needed: bool = True

    def __post_init__(self) -> None:
        self._keep(size=arguments.height_and_width(self.size))
        self._keep(rounding=arguments.choice("rounding", self.rounding, ("even", "floor")))
        self._keep(pad_if_needed=arguments.flag("pad_if_needed", self.pad_if_needed))

    @property
    def fixed_size(self) -> tuple[int, int]:
        return self.size  # type: ignore[return-value]

    def plan(self, plan: Plan, draws: Draws) -> None:
        spare = plan.size - self.fixed_size
        if spare.min() < 0:
            if not self.pad_if_needed:
                plan.refuse((spare < 0).any(axis=1), f"at {self}. Resize it first, or set pad_if_needed=True")
            lacking = np.maximum(-spare, 0)
            plan.pad(lacking // 2, lacking - lacking // 2)
            spare += lacking
        plan.crop(spare // 2 if self.rounding == "floor" else np.rint(spare / 2).astype(np.int64), self.size)


@dataclass(frozen=True, repr=False)
class RandomCrop(Filling):
    """Pad as `Pad` does, and crop at a random place. `pad_if_needed` adds what an image lacks to both its sides."""

    size: int | Sequence[int]
    padding: int | Sequence[int] | None = None
    pad_if_needed: bool = False
    fill: Fill = 0
    padding_mode: str = "constant"
    is_random = True

    def __post_init__(self) -> None:
        size, padding, mode = self.size, self.padding, self.padding_mode
        if isinstance(size, int) and isinstance(padding, int) and 0 < size <= padding and mode == "constant":
            raise ValueError(
                f"The second number is the padding, and with {padding} a crop of {size} may hold nothing else. "
                f"A size is one argument: RandomCrop(({size}, {padding})). For that much padding, write [{padding}]"
            )
        self._keep(size=arguments.height_and_width(self.size), **_checked_filling(self.fill, self.padding_mode))
        self._keep(pad_if_needed=arguments.flag("pad_if_needed", self.pad_if_needed))
        if self.padding is not None:
            self._keep(padding=_checked_padding(self.padding))
        elif not self.pad_if_needed and not self._pads_with_zeros:
            raise ValueError("fill and padding_mode do nothing without padding or pad_if_needed")

    @property
    def _pads_with_zeros(self) -> bool:
        return self.padding_mode == "constant" and not np.any(self.fill)

    @property
    def fixed_size(self) -> tuple[int, int]:
        return self.size  # type: ignore[return-value]

    def plan(self, plan: Plan, draws: Draws) -> None:
        if self.padding is not None:
            _pad(plan, self.padding, self.padding_mode, self.fill)
        spare = plan.size - self.fixed_size
        if spare.min() < 0:
            if not self.pad_if_needed:
                plan.refuse((spare < 0).any(axis=1), f"at {self}. Resize it first, or set pad_if_needed=True")
            lacking = np.maximum(-spare, 0)
            plan.pad(lacking, lacking, self.padding_mode, self.fill)  # type: ignore[arg-type]
            spare += 2 * lacking
        plan.crop((draws.uniform(2) * (spare + 1)).astype(np.int64), self.size)

    def for_eval(self) -> tuple[Step, ...]:
        if self._pads_with_zeros:
            return (CenterCrop(self.size),)
        if self.padding is None or self.pad_if_needed:
            raise ValueError(
                f"{self} pads small images in a way that CenterCrop does not. Write the evaluation recipe out"
            )
        return Pad(self.padding, self.fill, self.padding_mode), CenterCrop(self.size)


@dataclass(frozen=True, repr=False)
class _RandomFlip(Step):
    p: float = 0.5
    _AXIS: ClassVar[tuple[bool, bool]]
    selective = True

    def __post_init__(self) -> None:
        self._keep(p=arguments.probability(self.p))

    @property
    def is_random(self) -> bool:
        return 0 < self.p < 1

    def plan(self, plan: Plan, draws: Draws) -> None:
        plan.flip((draws.uniform(1) < self.p) & self._AXIS)

    def for_eval(self) -> tuple[Step, ...]:
        return (self,) if self.p == 1 else ()


class RandomHorizontalFlip(_RandomFlip):
    """Mirror the image left to right with probability `p`."""

    _AXIS = (False, True)


class RandomVerticalFlip(_RandomFlip):
    """Mirror the image top to bottom with probability `p`."""

    _AXIS = (True, False)
