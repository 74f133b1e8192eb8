"""The recipe that users hold, which also runs itself and has files."""

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from pixfeed.recipe import arguments
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.recipe.torchvision import advice, is_transform

if TYPE_CHECKING:
    from pixfeed.rendering.prepared import Prepared


@dataclass(frozen=True, init=False, repr=False)
class Recipe(BaseRecipe):
    """How an image becomes a model's input. It is a value: it compares, pickles and saves as JSON.

    `dtype` is "float32", "float16", "uint8" or "int8"; `layout` "CHW" or "HWC"; `channels` "RGB", "BGR", "gray" or
    "RGBA". Without `Normalize`, values stay 0–255. `exif`, `background` and `value_range` are those of `decode`.
    """

    def __call__(self, image: Any, seed: int | None = None) -> Any:
        """Apply the recipe to one path, bytes, (H, W[, C]) array or Pillow image. `seed` fixes the random steps.

        The result is an array or, for a recipe with views, a list of them.
        """
        from pixfeed.rendering.single import render_one

        return render_one(self, image, seed)

    def prepare(
        self, image: Any, boxes: Any = None, seed: int | None = None, *, mask: Any = None, ignore: int | None = None
    ) -> "Prepared":  # noqa: UP037
        """Like calling the recipe, for detection: the result has `.image`, `.boxes` and `.to_source(predictions)`.

        `boxes` are (n, 4) corners in pixels of the image as this recipe decodes it. A `mask` is a path, an (H, W)
        array or a Pillow image, and comes back as `.mask`, with `ignore` (by default 255) where a step padded.
        """
        from pixfeed.rendering.prepared import prepare

        return prepare(self, image, boxes, seed, mask, ignore)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it as JSON."""
        from pixfeed.recipe.files import save_recipe

        save_recipe(self, path)

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Recipe:
        """Read what `save` wrote."""
        from pixfeed.recipe.files import load_recipe

        saved = load_recipe(path)
        return Recipe(*saved.steps, **saved.options())

    @staticmethod
    def from_pretrained(name: str | os.PathLike[str], *, use_test_size: bool = False, **options: Any) -> Recipe:
        """The evaluation recipe of a Hugging Face or timm model, from its hub name, its folder or its config file.

        `use_test_size` is timm's. `options` are those of `Recipe`, such as `dtype`, but not `channels`.
        """
        from pixfeed.recipe.pretrained.loading import load_pretrained

        if "channels" in options:
            raise TypeError("The model decides the channels. To change them, build a Recipe from this one's steps")
        recipe = load_pretrained(name, arguments.flag("use_test_size", use_test_size))
        return Recipe(*recipe.steps, **recipe.options() | options)


def checked_recipe(given: Any) -> Recipe:
    if not isinstance(given, Recipe):
        remedy = advice(given) if is_transform(given) else "Pass pf.Recipe(*steps)"
        raise TypeError(f"recipe must be a Recipe, got {type(given).__name__}. {remedy}")
    return given
