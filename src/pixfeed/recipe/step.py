"""What every step of a recipe offers."""

from abc import ABC, abstractmethod
from dataclasses import MISSING, fields
from typing import Any, ClassVar

from pixfeed.recipe.draws import Draws
from pixfeed.recipe.plan import Plan


class Step(ABC):
    """A frozen dataclass, whose fields are its arguments. It knows images only by their size."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    needs_boxes: ClassVar[bool] = False
    """Whether it reads the plan's boxes. They are still None in plans that only find out sizes."""

    varies_size: ClassVar[bool] = False
    """Whether images of one size may come out in several."""

    @abstractmethod
    def plan(self, plan: Plan, draws: Draws) -> None:
        """Add this step's work."""

    @property
    def is_random(self) -> bool:
        return False

    @property
    def fixed_size(self) -> tuple[int, int] | None:
        """The size of every result, if that does not depend on the image."""
        return None

    def for_eval(self) -> tuple["Step", ...]:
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
