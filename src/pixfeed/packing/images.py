"""The file that is stored for a sample: its own bytes, or a smaller image."""

import io
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pixfeed.decoding.headers import header_of
from pixfeed.decoding.pillow_formats import format_of
from pixfeed.errors import DataError, DecodeError
from pixfeed.recipe.resizing import Resize
from pixfeed.rendering.recipe import Recipe

_EXTENSIONS = {"JPEG": "jpg", "JPEG 2000": "jp2", "PNM": "ppm"}  # The others are their format's name.
_CHANNELS = {1: "gray", 3: "RGB", 4: "RGBA"}


@dataclass(frozen=True, slots=True)
class Prepared:
    data: bytes
    extension: str
    is_shrunk: bool = False
    is_too_deep: bool = False  # It is above `max_side`, but shrinking would cost it its bit depth.


@dataclass(frozen=True)
class Preparer:
    max_side: int | None
    quality: int

    @cached_property
    def recipes(self) -> dict[str, Recipe]:
        step = Resize(None, max_size=self.max_side)
        return {name: Recipe(step, dtype="uint8", layout="HWC", channels=name) for name in _CHANNELS.values()}

    def __call__(self, content: bytes | NDArray[Any]) -> Prepared:
        if not isinstance(content, bytes):
            return self._from_pixels(content)
        name = format_of(content)
        extension = _EXTENSIONS.get(name, name.lower())
        if self.max_side is None or (header := header_of(content)).longer_side <= self.max_side:
            return Prepared(content, extension)
        if header.is_deep:
            return Prepared(content, extension, is_too_deep=True)
        channels = "RGBA" if header.has_alpha else "gray" if header.mode in ("1", "L") else "RGB"
        try:
            pixels = self.recipes[channels](content)
        except DataError as error:
            raise DecodeError(str(error).removeprefix("The image ").partition(". Give a whole")[0]) from None
        if header.has_alpha:
            return Prepared(_encoded(pixels, "PNG"), "png", is_shrunk=True)
        return Prepared(_encoded(pixels, "JPEG", quality=self.quality), "jpg", is_shrunk=True)

    def _from_pixels(self, pixels: NDArray[Any]) -> Prepared:
        if pixels.dtype != np.uint8 or pixels.shape[2] not in _CHANNELS:
            kind = f"{pixels.dtype} with {pixels.shape[2]} channels"
            raise ValueError(f"Only arrays of uint8 with 1, 3 or 4 channels fit an image file, got {kind}")
        if self.max_side is None or max(pixels.shape[:2]) <= self.max_side:
            return Prepared(_encoded(pixels, "PNG"), "png")
        return Prepared(_encoded(self.recipes[_CHANNELS[pixels.shape[2]]](pixels), "PNG"), "png", is_shrunk=True)


def _encoded(pixels: NDArray[Any], format: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels).save(buffer, format, **options)
    return buffer.getvalue()
