"""A list of steps and the form of their result."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from pixfeed.decoding.options import DecodeOptions
from pixfeed.kernels.records import DTYPES
from pixfeed.recipe import arguments
from pixfeed.recipe.boxes import Boxes
from pixfeed.recipe.draws import Draws, Keys
from pixfeed.recipe.mosaic import check_comes_first
from pixfeed.recipe.normalize import Normalize
from pixfeed.recipe.passes import Pairs
from pixfeed.recipe.placing import check_places
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.step import Step
from pixfeed.recipe.torchvision import advice, is_transform

CHANNEL_COUNTS = {"RGB": 3, "BGR": 3, "gray": 1, "RGBA": 4}
_TELL_MOVES = "Warp with pixfeed's steps, or pass moves_pixels=False if it moves none"
MIN_INTEGER_LEVELS = 16  # An 8-bit result with fewer is a mistake about units.


@dataclass(frozen=True, init=False, repr=False)
class BaseRecipe:
    """All of a recipe that touches no pixel or file: what rendering needs. `pf.Recipe` adds the rest."""

    steps: tuple[Step, ...]
    dtype: str
    layout: str
    channels: str
    decoding: DecodeOptions

    def __init__(
        self,
        *steps: Step,
        dtype: DTypeLike = "float32",
        layout: str = "CHW",
        channels: str = "RGB",
        exif: bool = True,
        background: int | tuple[int, int, int] | None = None,
        value_range: tuple[float, float] | None = None,
    ) -> None:
        for step in steps:
            check_is_step(step)
        check_comes_first(steps[1:])
        check_places(steps)
        checked = {
            "steps": steps,
            "dtype": arguments.choice(
                "dtype", np.dtype(dtype).name if isinstance(dtype, type | np.dtype) else dtype, DTYPES
            ),
            "layout": arguments.choice("layout", layout, ("CHW", "HWC")),
            "channels": arguments.choice("channels", channels, CHANNEL_COUNTS),
            "decoding": DecodeOptions(exif, background, value_range),  # type: ignore[arg-type]
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        # Arrays may bring any number of channels to the default, so that is checked when they are known.
        self._check_steps(None if self.channels == "RGB" else CHANNEL_COUNTS[self.channels], levels=None)

    @property
    def is_random(self) -> bool:
        return any(step.is_random for step in self.steps)

    @property
    def mixes(self) -> bool:
        return bool(self.steps) and self.steps[-1].mixes

    @cached_property
    def view_recipes(self) -> tuple[Self, ...]:
        """If a step makes several views: for each, all that it goes through."""
        before, ways = self._forked()
        return tuple(type(self)(*before, *way, **self.options()) for way in ways)

    @cached_property
    def trunks(self) -> tuple[Self, ...]:
        """What the views share, as planar results: for 8-bit images, and for float ones."""
        forms: list[dict[str, Any]] = [{"dtype": dtype, "layout": "CHW"} for dtype in ("uint8", "float32")]
        return tuple(type(self)(*self._forked()[0], **self.options() | form) for form in forms)

    @cached_property
    def branches(self) -> list[tuple[Self, list[int]]]:
        """What follows the trunk, with the numbers of the views that take it."""
        numbers: dict[int, list[int]] = {}
        for number, way in enumerate(ways := self._forked()[1]):
            numbers.setdefault(ways.index(way), []).append(number)
        return [(type(self)(*ways[first], **self.options()), own) for first, own in numbers.items()]

    def _forked(self) -> tuple[tuple[Step, ...], list[tuple[Step, ...]]]:
        for at, step in enumerate(self.steps):
            if step.views:
                return self.steps[:at], [way + self.steps[at + 1 :] for way in step.views]
        return self.steps, []

    def check_unmixed(self) -> None:
        if self.mixes:
            raise ValueError(
                f"{self.steps[-1]} mixes the images and labels of a Loader's batch, and there is none here. "
                "Leave it out, or use recipe.for_eval()"
            )

    def check_boxes(self, given: bool) -> None:
        """Raise if a step needs boxes and none are `given`, or would lose those that are."""
        if given and (step := next((step for step in self.steps if step.hides_moves), None)):
            raise ValueError(f"Boxes cannot follow {step}. {_TELL_MOVES}")
        if not given and (step := next((step for step in self.steps if step.needs_boxes), None)):
            raise ValueError(f"{step} needs boxes, and there are none. Load a detection set, or pass boxes to prepare")

    def check_masks(self) -> None:
        if step := next((step for step in self.steps if step.hides_moves), None):
            raise ValueError(f"Masks cannot follow {step}. {_TELL_MOVES}")

    def check_floats(self, values: NDArray[np.float32]) -> None:
        """Raise if these values of float images are not in the units that `Normalize` expects."""
        if first := next((step for step in self.steps if isinstance(step, Normalize)), None):
            first.check_floats(values)

    def options(self) -> dict[str, Any]:
        """The keyword arguments that this recipe was made with."""
        decoding = {name: getattr(self.decoding, name) for name in DecodeOptions.__slots__}
        return {"dtype": self.dtype, "layout": self.layout, "channels": self.channels, **decoding}

    def for_eval(self) -> Self:
        """The fixed counterpart: a random resized crop to 224 becomes 256 and a centre crop, and flips go."""
        return type(self)(*(fixed for step in self.steps for fixed in step.for_eval()), **self.options())

    def plan(self, sizes: Pairs, channel_count: int, keys: Keys, boxes: Boxes | None = None) -> Plan:
        """Plan for images of these upright sizes. It raises `Unfit` if some cannot take a step, and may `Split`."""
        plan = Plan(sizes, self.channels, channel_count, boxes)
        for number, step in enumerate(self.steps):
            if not step.mixes:
                step.add_to(plan, Draws(keys, number))
        plan.finish((self.dtype, self.layout) == ("uint8", "CHW"))
        return plan

    def channel_count(self, stored: int = 3, floats: bool = False) -> int:
        """How many channels come out for images with `stored` of them. It raises if the recipe cannot take those."""
        if (stored, floats) not in self._channel_counts:
            self._channel_counts[stored, floats] = self._count_channels(stored, floats)
        return self._channel_counts[stored, floats]

    @cached_property
    def _channel_counts(self) -> dict[tuple[int, bool], int]:
        return {}

    def _count_channels(self, stored: int, floats: bool) -> int:
        count = CHANNEL_COUNTS[self.channels]
        is_colour = stored in (1, 3) or (stored == 4 and not floats)
        if (not is_colour or (floats and count == 4)) and stored != count:
            if self.channels != "RGB":
                raise ValueError(
                    f"channels={self.channels!r} cannot be made from {stored} channels. Leave it out to keep them all"
                )
            count = stored
        if (self.decoding.background or self.decoding.value_range) and (floats or not is_colour):
            raise ValueError(
                "background and value_range are for files and for 8-bit grey, RGB or RGBA arrays. Leave them out"
            )
        self._check_steps(count, levels=not floats)
        return count

    def output_size(self, stored: tuple[int, int] | None, channel_count: int) -> tuple[int, int] | None:
        """The height and width of every result, if the steps or the size of every `stored` image decide them."""
        size = stored
        for step in self.steps:
            size = step.output_size(size, self.channels, channel_count)
        return size

    def shape(self, size: tuple[int, int], channel_count: int) -> tuple[int, int, int]:
        return (channel_count, *size) if self.layout == "CHW" else (*size, channel_count)

    def _check_steps(self, count: int | None, levels: bool | None) -> None:
        """None is for what is not known yet."""
        if self.view_recipes:
            for view in self.view_recipes:
                view._check_steps(count, levels)
            return
        span = np.full(count or 1, 255.0) if levels else None
        if sum(isinstance(step, Normalize) and step.divides_levels for step in self.steps) > 1:
            raise ValueError("Two Normalize steps each divide by 255. Leave one out, or give the second scale=1")
        for step in self.steps:
            step.check_levels(levels is not False)
            step.check(self.channels, count, bool(levels))
            if isinstance(step, Normalize):
                levels, span = False, None if span is None else span * step.affine(self.channels, len(span)).gain
        if self.dtype == "int8" and levels:
            raise ValueError(
                'dtype="int8" cannot hold values from 0 to 255. Add Normalize(128, scale=1), or use "uint8"'
            )
        if self.dtype.endswith("int8") and span is not None and span.max() < MIN_INTEGER_LEVELS:
            raise ValueError(
                f"Normalize leaves only {int(span.max()) + 1} different values in {self.dtype}. "
                "Give it scale=1, or use a float type"
            )

    def __repr__(self) -> str:
        defaults = BaseRecipe().options()
        options = (f"{name}={value!r}" for name, value in self.options().items() if value != defaults[name])
        return f"Recipe({', '.join([*map(repr, self.steps), *options])})"


def check_is_step(step: Any) -> None:
    if isinstance(step, Step):
        return
    name = type(step).__name__
    if is_transform(step):
        name, remedy = f"torchvision's {name}", advice(step)
    elif isinstance(step, list | tuple):
        remedy = "Pass the steps one by one: Recipe(*steps)"
    elif isinstance(step, type) and issubclass(step, Step):
        name, remedy = f"the class {step.__name__}", f"Call it: {step.__name__}(...)"
    elif isinstance(step, BaseRecipe):
        remedy = "Pass its .steps"
    elif callable(step):
        remedy = "To run your own function or an Albumentations pipeline, wrap it in pf.Apply"
    else:
        remedy = "Use pf.Resize, pf.Normalize and the like, which take torchvision's arguments, and no ToTensor"
    raise TypeError(f"A recipe takes steps, got {name}. {remedy}")
