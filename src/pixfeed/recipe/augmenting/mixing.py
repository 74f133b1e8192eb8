"""Steps that mix each image of a batch with the one before it, and their labels likewise."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from pixfeed.recipe import arguments
from pixfeed.recipe.augmenting.base import Augmentation
from pixfeed.recipe.augmenting.choosing import Chooser
from pixfeed.recipe.draws import Draws
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.step import Step

MAX_CLASSES = 1 << 24


@dataclass(frozen=True, slots=True)
class Mix:
    """What is done to a whole batch."""

    own: float  # the share of its label that a sample keeps
    box: tuple[slice, slice] | None = None  # the rows and columns that are pasted, or None to blend


@dataclass(frozen=True, repr=False, kw_only=True)
class Mixing(Augmentation):
    alpha: float = 1.0
    num_classes: int | None = None

    mixes = True

    def __post_init__(self) -> None:
        self._keep(alpha=arguments.number("alpha", self.alpha))
        if self.alpha <= 0:
            raise ValueError(f"alpha must be above 0, got {self.alpha:g}. To mix nothing, leave the step out")
        if self.num_classes is not None:
            self._keep(num_classes=arguments.whole_number("num_classes", self.num_classes, 1, MAX_CLASSES))

    def plan(self, plan: Plan, draws: Draws) -> None:
        """A single image has nothing to do."""

    def drawn(self, size: tuple[int, int], draws: Draws) -> Mix:
        """For a batch of images of this size. `draws` has one key."""
        # Unlike Generator's, RandomState's distributions stay the same in every version of NumPy.
        generator = np.random.RandomState(np.random.PCG64(int(draws.uniform(1)[0, 0] * 2**53)))
        return Mix(generator.beta(self.alpha, self.alpha))


class MixUp(Mixing):
    """Blend the images of a batch, by a share that is drawn from Beta(`alpha`, `alpha`) for each batch.

    Labels become float32 `(samples, classes)`. `num_classes` is by default the number of the source's classes.
    """


class CutMix(Mixing):
    """Paste a rectangle from another image of the batch. Beta(`alpha`, `alpha`) gives its area, before it is clipped.

    Labels become float32 `(samples, classes)`. `num_classes` is by default the number of the source's classes.
    """

    def drawn(self, size: tuple[int, int], draws: Draws) -> Mix:
        reach, spans = math.sqrt(1 - super().drawn(size, draws).own) / 2, []
        for length, draw in zip(size, draws.uniform(2)[0].tolist(), strict=True):
            centre, half = int(draw * length), int(reach * length)
            spans.append(slice(max(centre - half, 0), min(centre + half, length)))
        return Mix(1 - math.prod(span.stop - span.start for span in spans) / math.prod(size), (spans[0], spans[1]))


def drawn_mixes(step: Step, size: tuple[int, int], draws: Draws) -> Iterator[Mix]:
    """What a step that `mixes` does to one batch."""
    if isinstance(step, Mixing):
        yield step.drawn(size, draws)
    elif isinstance(step, Chooser):
        for inner, own_draws in step.way(int(step.choices(draws)[0]), draws):
            yield from drawn_mixes(inner, size, own_draws)


def mixing_steps(steps: Sequence[Step]) -> Iterator[Mixing]:
    """Also those inside other steps."""
    for step in steps:
        if isinstance(step, Mixing):
            yield step
        elif isinstance(step, Chooser):
            yield from mixing_steps(step.transforms)
