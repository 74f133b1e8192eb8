"""Steps that choose among other steps."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe import arguments
from pixfeed.recipe.draws import Draws
from pixfeed.recipe.mosaic import check_comes_first
from pixfeed.recipe.normalize import Normalize
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.recipe import check_is_step
from pixfeed.recipe.step import Size, Step

MAX_DEPTH = 16


def check_inner(outer: Step, step: Any) -> None:
    """Raise unless `step` can stand inside another."""
    check_is_step(step)
    check_comes_first([step])
    if isinstance(step, Normalize):
        raise ValueError(f"{type(outer).__name__} would normalise only some images. Put Normalize after it")
    if step.views:
        raise ValueError(f"{type(step).__name__} cannot stand inside {type(outer).__name__}. Put it into the recipe")


class Chooser(Step):
    transforms: Any

    def _keep_steps(self, steps: Any) -> None:
        if not isinstance(steps, list | tuple) or not steps:
            raise TypeError(f"transforms must be a list of one step or more, got {steps!r:.80}")
        for step in steps:
            check_inner(self, step)
        if len({step.mixes for step in steps}) > 1:
            raise ValueError(
                f"{type(self).__name__} chooses either for each image or, with MixUp and CutMix, for each batch. "
                "Put those two into one of their own"
            )
        if (depth := 1 + max(getattr(step, "_depth", 0) for step in steps)) > MAX_DEPTH:
            raise ValueError(f"Steps can be nested at most {MAX_DEPTH} deep")
        self._keep(transforms=tuple(steps), _depth=depth, selective=all(step.selective for step in steps))
        for name in ("needs_boxes", "needs_levels", "hides_moves", "makes_floats", "mixes"):
            self._keep(**{name: any(getattr(step, name) for step in steps)})

    def _ways(self) -> list[tuple[float, Sequence[Step]]]:
        """Each list of steps that an image may go through, after its weight."""
        raise NotImplementedError

    def _possible(self) -> list[Sequence[Step]]:
        return [steps for weight, steps in self._ways() if weight]

    @property
    def is_random(self) -> bool:
        ways = self._possible()
        return len(ways) > 1 or any(step.is_random for step in ways[0])

    def check(self, channels: str, count: int | None, levels: bool) -> None:
        for step in self.transforms:
            step.check(channels, count, levels)

    def output_size(self, size: Size, channels: str, count: int) -> Size:
        sizes = set()
        for steps in self._possible():
            after = size
            for step in steps:
                after = step.output_size(after, channels, count)
            sizes.add(after)
        return sizes.pop() if len(sizes) == 1 else None

    def choices(self, draws: Draws) -> NDArray[np.int64]:
        edges = np.cumsum([weight for weight, _ in self._ways()])
        return np.searchsorted(edges / edges[-1], draws.uniform(1)[:, 0], side="right")

    def way(self, choice: int, draws: Draws) -> list[tuple[Step, Draws]]:
        """The steps of a choice, each with its own random numbers."""
        ways = self._ways()
        return [(step, draws.nested(choice + len(ways) * number)) for number, step in enumerate(ways[choice][1])]

    def plan(self, plan: Plan, draws: Draws) -> None:
        choices = self.choices(draws)
        # Planning all the images together is cheaper, where the steps can leave some of them alone.
        for choice in range(len(self._ways())) if self.selective else [plan.branch(choices)]:
            with plan.only(choices == choice if self.selective else None):
                for step, own_draws in self.way(choice, draws):
                    step.add_to(plan, own_draws)


def for_eval(steps: Sequence[Step]) -> tuple[Step, ...]:
    return tuple(fixed for step in steps for fixed in step.for_eval())


@dataclass(frozen=True, repr=False)
class RandomApply(Chooser):
    """With probability `p`, apply all of these steps."""

    transforms: Sequence[Step]
    p: float = 0.5

    def __post_init__(self) -> None:
        self._keep_steps(self.transforms)
        self._keep(p=arguments.probability(self.p))

    def _ways(self) -> list[tuple[float, Sequence[Step]]]:
        return [(self.p, self.transforms), (1 - self.p, ())]

    def for_eval(self) -> tuple[Step, ...]:
        return for_eval(self.transforms) if self.p == 1 else ()


@dataclass(frozen=True, repr=False)
class RandomChoice(Chooser):
    """Apply one of these, each a step or a list of steps. `p` has their weights."""

    transforms: Sequence[Step | Sequence[Step]]
    p: Sequence[float] | None = None

    def __post_init__(self) -> None:
        given: Any = self.transforms
        if isinstance(given, list | tuple):
            given = [RandomApply(way, p=1) if isinstance(way, list | tuple) else way for way in given]
        self._keep_steps(given)
        if self.p is not None:
            self._keep(p=arguments.numbers("p", self.p))
            if len(self.p) != len(given) or min(self.p) < 0 or not 0 < sum(self.p) < np.inf:
                raise ValueError(f"p must be {len(given)} weights, none negative and not all 0, got {self.p!r}")

    def _ways(self) -> list[tuple[float, Sequence[Step]]]:
        steps: Any = self.transforms
        return [(weight, (step,)) for weight, step in zip(self.p or [1] * len(steps), steps, strict=True)]

    def for_eval(self) -> tuple[Step, ...]:
        fixed = list(map(for_eval, self._possible()))  # No set, since a user's function may have no hash.
        if fixed.count(fixed[0]) == len(fixed):
            return fixed[0]
        if self.selective and not any(step.fixed_size for steps in fixed for step in steps):
            return ()
        raise ValueError(f"The choices of {self} have different fixed forms. Write the evaluation recipe out")
