"""The step that runs a user's own function."""

import annotationlib
import copy
import inspect
import random
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe import arguments
from pixfeed.recipe.draws import Draws
from pixfeed.recipe.passes import Raised
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.step import Step


@dataclass(frozen=True, repr=False)
class Apply(Step):
    """Call `function(image)`, `function(image, rng)` or an Albumentations pipeline on each (H, W, C) uint8 image.

    It runs on the loader's threads, may overwrite the image, and returns one of the same shape, or else of `size`.
    `rng` is a NumPy generator, seeded for the sample. With boxes, `moves_pixels` must be False: for a pipeline, that
    is found out. A recipe with this step cannot be saved.
    """

    function: Callable[..., Any]
    size: int | Sequence[int] | None = None
    moves_pixels: bool | None = None
    needs_levels = selective = True

    def __post_init__(self) -> None:
        if not callable(self.function) or isinstance(self.function, type):
            raise TypeError(f"Apply takes a function or an Albumentations pipeline, got {self.function!r:.80}")
        if _is_from(self.function, "torchvision"):
            raise TypeError("torchvision's transforms take no arrays. Use pixfeed's steps of the same names")
        if self.size is not None:
            self._keep(size=arguments.height_and_width(self.size))
        if self.moves_pixels is None:
            moves = not self._is_pipeline or not all(map(_only_recolours, _transforms(self.function)))
        else:
            moves = arguments.flag("moves_pixels", self.moves_pixels)
            if self.size and not moves:
                raise ValueError("A function that changes the size moves pixels. Leave out size or moves_pixels")
        self._keep(hides_moves=moves or bool(self.size), _is_seeded=self._is_pipeline or _takes_rng(self.function))

    @cached_property
    def _is_pipeline(self) -> bool:
        return _is_from(self.function, "albumentations")

    @cached_property
    def _spare_pipelines(self) -> deque[Any]:
        """A pipeline holds its generator, so each thread needs a copy of its own."""
        return deque()

    @property
    def is_random(self) -> bool:
        return bool(vars(self)["_is_seeded"])

    @property
    def fixed_size(self) -> tuple[int, int] | None:
        return self.size  # type: ignore[return-value]

    def for_eval(self) -> tuple[Step, ...]:
        if self.is_random:
            raise ValueError(f"Nothing says what {self} should do in evaluation. Write the evaluation recipe out")
        return (self,)

    def plan(self, plan: Plan, draws: Draws) -> None:
        seeds = (draws.uniform(1)[:, 0] * 2**53).astype(np.int64).tolist()

        def applied(i: int, pixels: NDArray[Any]) -> NDArray[Any]:
            try:
                return self._checked(self._call(pixels, seeds[i]), pixels)
            except Exception as error:
                raise Raised(f"was in {self}") from error

        plan.edit(applied, size=self.size)

    def _call(self, pixels: NDArray[Any], seed: int) -> Any:
        if not self.is_random:
            return self.function(pixels)
        rng = np.random.default_rng(seed)
        if not self._is_pipeline:
            return self.function(pixels, rng=rng) if self._names_rng else self.function(pixels, rng)
        try:
            pipeline = self._spare_pipelines.pop()
        except IndexError:
            pipeline = copy.deepcopy(self.function)
        pipeline.set_random_state(rng, random.Random(seed))
        result = pipeline(image=pixels)["image"]
        self._spare_pipelines.append(pipeline)
        return result

    @cached_property
    def _names_rng(self) -> bool:
        rng = _signature(self.function).parameters.get("rng")
        return rng is not None and rng.kind != rng.POSITIONAL_ONLY

    def _checked(self, result: Any, pixels: NDArray[Any]) -> NDArray[Any]:
        # Later steps overwrite it, and the function may still hold it.
        image = pixels if result is pixels else np.asarray(result).copy()
        image, shape = np.atleast_3d(image), (*(self.fixed_size or pixels.shape[:2]), pixels.shape[2])
        if image.dtype != np.uint8:
            found = type(result).__name__ if image.dtype == object else image.dtype
            raise TypeError(f"The function must return a uint8 image, got {found}. Normalise with pf.Normalize")
        if image.shape != shape:
            raise ValueError(
                f"The function must return the shape {shape}, got {image.shape}. If it resizes, tell Apply the size"
            )
        return image

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_spare_pipelines"}

    def __repr__(self) -> str:
        name = getattr(self.function, "__name__", type(self.function).__name__)
        options = (f", {key}={value!r}" for key, value in list(self.arguments().items())[1:] if value is not None)
        return f"Apply({name}{''.join(options)})"


def _is_from(function: Any, package: str) -> bool:
    return any(kind.__module__.partition(".")[0] == package for kind in type(function).__mro__)


def _transforms(pipeline: Any) -> Iterator[Any]:
    if not hasattr(pipeline, "transforms"):
        yield pipeline
    for part in getattr(pipeline, "transforms", ()):
        yield from _transforms(part)


def _only_recolours(transform: Any) -> bool:
    return any(kind.__name__ == "ImageOnlyTransform" for kind in type(transform).__mro__)


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """Its annotations may name what only a type checker imports."""
    return inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)


def _takes_rng(function: Callable[..., Any]) -> bool:
    """If it needs a second argument, or has one of that name."""
    try:
        signature = _signature(function)
    except ValueError:  # Compiled functions may have none.
        return False
    for count in (1, 2):
        try:
            signature.bind(*[None] * count, **({"rng": None} if count == 1 and "rng" in signature.parameters else {}))
        except TypeError:
            continue
        return count == 2 or "rng" in signature.parameters
    raise TypeError(f"The function must take (image) or (image, rng), and takes {signature}")
