"""What every step of a recipe offers."""

from abc import ABC, abstractmethod
from dataclasses import MISSING, fields
from typing import Any, ClassVar

import numpy as np

from pixfeed.recipe.draws import Draws
from pixfeed.recipe.plan import Plan, Unfit

Size = tuple[int, int] | None  # None where it depends on the image


class Step(ABC):
    """A frozen dataclass, whose fields are its arguments. It knows images only by their size."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    needs_boxes: ClassVar[bool] = False
    """Whether it reads the plan's boxes. They are still None in plans that only find out sizes."""

    varies_size: ClassVar[bool] = False
    """Whether images of one size may come out in several."""

    needs_levels: ClassVar[bool] = False
    """Whether it works on 8-bit pixels only."""

    selective: ClassVar[bool] = False
    """Whether it calls nothing but what obeys `Plan.only`."""

    hides_moves: ClassVar[bool] = False
    """Whether it may move pixels without telling the plan how, so that nothing can follow them."""

    makes_floats: ClassVar[bool] = False
    """Whether its results are no longer 8-bit levels."""

    mixes: ClassVar[bool] = False
    """Whether it works on a finished batch, and plans nothing for an image."""

    @abstractmethod
    def plan(self, plan: Plan, draws: Draws) -> None:
        """Add this step's work."""

    def add_to(self, plan: Plan, draws: Draws) -> None:
        if self.needs_levels:
            self.check_levels(not plan.is_normalised)
        self.plan(plan, draws)

    def check_levels(self, levels: bool) -> None:
        if self.needs_levels and not levels:
            raise ValueError(f"{self} works on 8-bit pixels. Put it before Normalize, and load no float arrays")

    @property
    def is_random(self) -> bool:
        return False

    @property
    def views(self) -> tuple[tuple[Step, ...], ...]:
        """If it makes several results of each image, the steps of each."""
        return ()

    @property
    def fixed_size(self) -> tuple[int, int] | None:
        """The size of every result, if that does not depend on the image."""
        return None

    def output_size(self, size: Size, channels: str, count: int) -> Size:
        """What images of this size come out as."""
        if size is not None:
            plan = Plan(np.array([size], np.int64), channels, count)
            try:
                self.plan(plan, Draws(np.zeros(1, np.uint64), 0))
                plan.finish()
            except Unfit as unfit:
                raise ValueError(f"Every image {unfit.reasons[0]}") from None
            size = plan.size[0, 0].item(), plan.size[0, 1].item()
        return self.fixed_size or (None if self.varies_size else size)

    def for_eval(self) -> tuple[Step, ...]:
        return (self,)

    def check(self, channels: str, count: int | None, levels: bool) -> None:  # noqa: B027
        """Raise if the step cannot work on `count` channels (None: any), which with `levels` hold 8-bit values."""

    def arguments(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    def _keep(self, **checked: Any) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __repr__(self) -> str:
        shown = []
        for field in fields(self):
            value = getattr(self, field.name)
            if field.default is MISSING:
                shown.append(repr(value))
            elif value not in (field.default, (field.default,)):
                shown.append(f"{field.name}={value!r}")
        return f"{type(self).__name__}({', '.join(shown)})"
