"""One image at a time, on the caller's thread."""

import os
import secrets
import sys
from collections import deque
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError, DecodeError
from pixfeed.kernels import records
from pixfeed.kernels.reading import HAS_LIBC
from pixfeed.recipe import arguments, draws
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.rendering.memory import address_of
from pixfeed.rendering.request import Failure, Request
from pixfeed.rendering.sinks import IntoOwnArrays
from pixfeed.rendering.stencils import NO_KEYS, Stencils
from pixfeed.rendering.tracking import Tracker
from pixfeed.rendering.views import IntoViews
from pixfeed.rendering.workspace import Workspace
from pixfeed.sources.arrays import image_fault
from pixfeed.sources.stored import TO_THE_END, Encoded, FileRanges, Pixels

KEPT_RECIPES = 8
_FIRST = np.zeros(1, np.int64)
_spare_workspaces: deque[Workspace] = deque(maxlen=32)
_stencils: dict[int, tuple[BaseRecipe, Stencils | None]] = {}


def render_one(recipe: BaseRecipe, image: Any, seed: int | None, tracker: Tracker | None = None) -> Any:
    if seed is not None:  # What a loader with this seed does to its first sample.
        keys = draws.keys_of(draws.stream(arguments.seed(seed), 0, draws.AUGMENT), _FIRST)
    else:
        keys = np.array([secrets.randbits(64)], np.uint64) if recipe.is_random else NO_KEYS
    try:
        workspace = _spare_workspaces.pop()
    except IndexError:
        workspace = Workspace()
    result = None if tracker else _draw_with_stencil(recipe, image, keys, workspace)
    if result is None:
        return _draw_with_request(recipe, image, keys, tracker, workspace)
    workspace.trim()
    _spare_workspaces.append(workspace)
    return result


def _draw_with_stencil(recipe: BaseRecipe, image: Any, keys: draws.Keys, workspace: Workspace) -> NDArray[Any] | None:
    if not isinstance(image, (str, bytes, os.PathLike)) or not (stencils := _stencils_of(recipe)):
        return None
    images = np.zeros(1, records.IMAGE)
    held = np.frombuffer(image if isinstance(image, bytes) else _c_path(image), np.uint8)
    if isinstance(image, bytes) and image:
        images["data"], images["length"] = address_of(held), len(image)
    elif HAS_LIBC and held.size:
        images["path"], images["length"] = address_of(held), TO_THE_END
    else:
        return None
    return stencils.draw(images, keys, workspace)


def _stencils_of(recipe: BaseRecipe) -> Stencils | None:
    """By identity, since hashing a recipe is slow, and a user's function in it may have no hash."""
    if not (known := _stencils.get(id(recipe))):
        if len(_stencils) >= KEPT_RECIPES:
            _stencils.clear()
        known = _stencils[id(recipe)] = recipe, Stencils.of(recipe)  # Held, it keeps its id to itself.
    return known[1]


def _c_path(path: Any) -> bytearray:
    encoded = os.fsencode(os.path.expanduser(path))
    if b"\0" in encoded:
        raise ValueError(f"A path cannot hold a zero byte, got {path!r:.80}")
    return bytearray(encoded + b"\0")


def _draw_with_request(
    recipe: BaseRecipe, image: Any, keys: draws.Keys, tracker: Tracker | None, workspace: Workspace
) -> Any:
    recipe.check_unmixed()
    if tracker and recipe.view_recipes:
        raise ValueError("Boxes and masks do not follow into views. Call the recipe, or prepare with one view's steps")
    recipe.check_boxes(tracker is not None)
    sink, views = IntoOwnArrays(recipe), [IntoOwnArrays(recipe) for _ in recipe.view_recipes]
    request = Request(recipe, keys, IntoViews(views) if views else sink, workspace, tracker=tracker)
    name = _render(request, image)
    _spare_workspaces.append(workspace)
    if failure := request.failures.get(0):
        failure.raise_own_error(name)
        if failure.is_unreadable:
            remedy = "" if ". " in failure.reason else " Give a whole image file."  # unless it has its own
            raise DecodeError(f"{name} {failure.reason}.{remedy}")
        raise DataError(f"{name} {failure.reason}.")
    return [view.images[0] for view in views] or sink.images[0]


def _render(request: Request, image: Any) -> str:
    """Return what to call the image in a message."""
    if isinstance(image, str | os.PathLike):
        request.render(FileRanges(np.frombuffer(_c_path(image), np.uint8), _FIRST), _FIRST)
        return os.fsdecode(image)
    if isinstance(image, bytes | bytearray | memoryview) or hasattr(image, "read"):
        request.render(Encoded([bytes(image.read() if hasattr(image, "read") else image)]), _FIRST)
        return "The image"
    if "PIL.Image" in sys.modules and isinstance(image, sys.modules["PIL.Image"].Image):
        from pixfeed.decoding.pillow import picture_of

        try:
            picture = picture_of(image, request.recipe.decoding, alpha=request.recipe.channels == "RGBA")
            request.draw_decoded([(0, picture.pixels, picture.orientation)])
        except DecodeError as error:
            request.failures[0] = Failure(str(error))
        return os.fsdecode(getattr(image, "filename", "")) or "The image"
    if (array := _checked_array(image)).dtype == np.float32:
        request.recipe.check_floats(array)
    request.render(Pixels(array[None], _FIRST), _FIRST)
    return "The image"


def _checked_array(image: Any) -> NDArray[Any]:
    if not hasattr(image, "__array__"):
        raise TypeError(
            f"An image is a path, bytes, an array or a Pillow image, got {type(image).__name__}. "
            "For several, use a Loader"
        )
    array = np.asarray(image)
    array = array[..., None] if array.ndim == 2 else array
    if array.ndim != 3 or not array.size:
        raise ValueError(
            f"An image array has the shape (H, W) or (H, W, C), got {array.shape}. For several, use a Loader"
        )
    if fault := image_fault(array):
        raise ValueError(f"The array {fault}")
    return array
