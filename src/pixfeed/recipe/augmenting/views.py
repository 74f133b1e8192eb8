"""Steps that make several results of one image."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pixfeed.recipe import arguments
from pixfeed.recipe.augmenting.choosing import check_inner, for_eval
from pixfeed.recipe.draws import VIEW_MASK, Draws
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.step import Size, Step

MAX_VIEWS = VIEW_MASK + 1
_PLACES = np.array([(0, 0), (0, 1), (1, 0), (1, 1), (0.5, 0.5)])  # of five crops, as shares of the margins


class _Fork(Step):
    def output_size(self, size: Size, channels: str, count: int) -> Size:
        raise self._not_single()

    def plan(self, plan: Plan, draws: Draws) -> None:
        raise self._not_single()

    def _not_single(self) -> ValueError:
        return ValueError(
            f"{type(self).__name__} gives several images for each sample, and only one can be used here. "
            "Put the steps of one view in its place"
        )


@dataclass(frozen=True, repr=False)
class Views(_Fork):
    """One result for each of these steps or lists of steps, from one decoding. A batch's `images` become a list.

    The steps before it are done once for all views. Those after it are done to each, with its own random choices.
    """

    transforms: Sequence[Step | Sequence[Step]]

    def __post_init__(self) -> None:
        given: Any = self.transforms
        if not isinstance(given, list | tuple):
            raise TypeError(f"transforms must be a list with a step or a list of steps per view, got {given!r:.80}")
        if not 1 <= len(given) <= MAX_VIEWS:
            raise ValueError(f"Views takes from 1 to {MAX_VIEWS} views, got {len(given):,}")
        self._keep(transforms=tuple(tuple(way) if isinstance(way, list | tuple) else (way,) for way in given))
        for step in (step for way in self.views for step in way):
            check_inner(self, step)

    @property
    def views(self) -> tuple[tuple[Step, ...], ...]:
        return self.transforms  # type: ignore[return-value]

    @property
    def is_random(self) -> bool:
        return any(step.is_random for way in self.views for step in way)

    def for_eval(self) -> tuple[Step, ...]:
        are_copies = 1 < len(self.views) == self.views.count(self.views[0])  # Only later random steps part them.
        return for_eval(self.views[0]) if self.is_random or are_copies else (self,)


@dataclass(frozen=True, repr=False)
class _Corner(Step):
    """One of ten crops. The number of the view says which, so that one plan serves them all."""

    size: tuple[int, int]
    vertical_flip: bool

    @property
    def fixed_size(self) -> tuple[int, int]:
        return self.size

    def plan(self, plan: Plan, draws: Draws) -> None:
        spare, (is_flipped, place) = plan.size - self.size, np.divmod(draws.views, len(_PLACES))
        plan.refuse((spare < 0).any(axis=1), f"at its crops of {self.size}. Resize it first")
        plan.flip((is_flipped[:, None] > 0) & (self.vertical_flip, not self.vertical_flip))
        plan.crop(np.rint(spare * _PLACES[place]).astype(np.int64), self.size)


@dataclass(frozen=True, repr=False)
class FiveCrop(_Fork):
    """Five views: top left, top right, bottom left, bottom right and centre."""

    size: int | Sequence[int]

    def __post_init__(self) -> None:
        self._keep(size=arguments.height_and_width(self.size))

    @property
    def views(self) -> tuple[tuple[Step, ...], ...]:
        return ((_Corner(arguments.height_and_width(self.size), False),),) * len(_PLACES)


@dataclass(frozen=True, repr=False)
class TenCrop(_Fork):
    """The views of `FiveCrop`, and then those of the image flipped left to right, or top to bottom."""

    size: int | Sequence[int]
    vertical_flip: bool = False

    def __post_init__(self) -> None:
        self._keep(size=arguments.height_and_width(self.size))
        self._keep(vertical_flip=arguments.flag("vertical_flip", self.vertical_flip))

    @property
    def views(self) -> tuple[tuple[Step, ...], ...]:
        return ((_Corner(arguments.height_and_width(self.size), self.vertical_flip),),) * 2 * len(_PLACES)
