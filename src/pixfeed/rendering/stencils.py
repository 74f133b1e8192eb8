"""A short way for one JPEG that takes one pass.

Planning and a request's bookkeeping take several times as long as decoding a thumbnail does. Without random steps, the
plan depends on the image's size alone, and is kept.
"""

from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.kernels import records
from pixfeed.recipe.draws import Keys
from pixfeed.recipe.plan import Unfit
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.rendering.huge import HUGE_PIXELS
from pixfeed.rendering.memory import address_of
from pixfeed.rendering.passes import settings_of, terms_of
from pixfeed.rendering.workspace import Records, Workspace

KEPT_SIZES = 256  # for each recipe
NO_KEYS = np.zeros(1, np.uint64)


@dataclass(frozen=True, slots=True)
class _Stencil:
    shape: tuple[int, int, int]
    views: Records
    settings: Records
    terms: NDArray[np.float32]


class Stencils:
    """One recipe's plans, in the form that the kernels take. Threads may share it."""

    def __init__(self, recipe: BaseRecipe) -> None:
        self._recipe, self._is_random = recipe, recipe.is_random
        self._of_size = lru_cache(KEPT_SIZES)(self._plan)
        self._has_missed = False  # Then a random recipe would often be planned twice.

    @staticmethod
    def of(recipe: BaseRecipe) -> Stencils | None:
        suits = not (recipe.view_recipes or recipe.mixes or recipe.decoding.value_range)
        return Stencils(recipe) if suits and not any(step.needs_boxes for step in recipe.steps) else None

    def draw(self, images: Records, keys: Keys, workspace: Workspace) -> NDArray[Any] | None:
        """Read and render the one image. None leaves it to a `Request`, which also knows what to say of faults."""
        if self._has_missed:
            return None
        workspace.read(images, self._recipe.decoding.exif)
        image = images[0]
        if image["state"] != records.JPEG:
            return None
        size = int(image["height"]), int(image["width"])
        size = size[::-1] if image["orientation"] > 4 else size
        if not (stencil := self._plan(size, keys) if self._is_random else self._of_size(size)):
            return None
        out = np.empty(stencil.shape, self._recipe.dtype)
        image["out"], image["terms"] = address_of(out), address_of(stencil.terms)
        workspace.draw(images, stencil.views, stencil.settings, False)
        return out if image["state"] == records.JPEG else None

    def _plan(self, size: tuple[int, int], keys: Keys = NO_KEYS) -> _Stencil | None:
        recipe = self._recipe
        if size[0] * size[1] > HUGE_PIXELS:  # It has to wait for its turn.
            return None
        try:
            plan = recipe.plan(np.array([size], np.int64), recipe.channel_count(), keys)
        except Unfit:
            return None
        view, count = plan.passes[0], plan.channel_count
        if len(plan.passes) > 1 or view.edits or view.has_image:
            self._has_missed = self._is_random
            return None
        shape = recipe.shape(plan.size[0].tolist(), count)
        return _Stencil(shape, view.views(), settings_of(plan, view, recipe, False, False), terms_of(view, count))
