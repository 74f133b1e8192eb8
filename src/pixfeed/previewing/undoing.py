"""From a model's input back to a picture."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.recipe.normalize import Normalize
from pixfeed.rendering.recipe import Recipe

UNIT_SLACK = 0.25  # Resampling overshoots the range of its input.


def has_mean_image(recipe: Recipe) -> bool:
    return any(isinstance(step, Normalize) and step.fixed_size for step in recipe.steps)


def with_plain_means(recipe: Recipe) -> Recipe:
    """Each mean image averaged to one value a channel. Steps keep their places, and so their random draws."""
    steps = (replace(step, per_channel=True) if isinstance(step, Normalize) else step for step in recipe.steps)  # type: ignore[call-arg]
    return Recipe(*steps, **recipe.options())


def to_picture(result: NDArray[Any], recipe: Recipe, from_floats: bool) -> Image.Image:
    """Undo the layout, the channel order and every `Normalize` (of a mean image, its average)."""
    values = (result.transpose(1, 2, 0) if recipe.layout == "CHW" else result).astype(np.float32)
    count = values.shape[2]
    for step in reversed(with_plain_means(recipe).steps if has_mean_image(recipe) else recipe.steps):
        if isinstance(step, Normalize):
            affine = step.affine(recipe.channels, count)
            values -= affine.bias
            values /= affine.gain
    if recipe.channels == "BGR":
        values = values[..., ::-1]
    if recipe.channels != "RGBA":
        values = values[..., :3] if count >= 3 else values[..., 0]
    if from_floats:
        values = _stretched(values)
    return Image.fromarray(np.rint(np.nan_to_num(values)).clip(0, 255).astype(np.uint8))


def _stretched(values: NDArray[np.float32]) -> NDArray[np.float32]:
    """Floats have no stated range: take 0–1 if they fit it, and else their own."""
    finite = values[np.isfinite(values)]
    low, high = float(finite.min(initial=0)), float(finite.max(initial=1))
    if low > -UNIT_SLACK and high < 1 + UNIT_SLACK:
        low, high = 0, 1
    return (values - low) * (255 / (high - low))
