"""How files become 8-bit pixels."""

from dataclasses import dataclass

MAX_PIXELS = 250_000_000  # above the 200 megapixels of the largest phone sensors
MAX_FILE_BYTES = 1 << 30


@dataclass(frozen=True, slots=True)
class DecodeOptions:
    """The choices that `pixfeed.decode` and a recipe share."""

    exif: bool = True
    background: tuple[int, int, int] | None = None
    value_range: tuple[float, float] | None = None
