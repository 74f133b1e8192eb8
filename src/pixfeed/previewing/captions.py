"""The words under a picture."""

from contextlib import suppress
from functools import cache
from typing import Any

import numpy as np
from PIL import ImageFont

from pixfeed.sources.labels import NO_LABEL
from pixfeed.text import printable

Font = ImageFont.FreeTypeFont | ImageFont.ImageFont

FONT_SIZE = 13
MAX_CHARACTERS = 120  # more than any tile has room for
MAX_LABELS = 16
NO_CHARACTER = "\U0010ffff"
# Pillow's own font has little more than ASCII. These are looked for among the system's.
SYSTEM_FONTS = (
    *("DejaVuSans.ttf", "NotoSans-Regular.ttf", "NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "FreeSerif.ttf"),
    *("Arial Unicode.ttf", "segoeui.ttf", "msyh.ttc", "malgun.ttf", "Nirmala.ttf"),
)


def label_text(label: Any, classes: list[str]) -> str:
    """Class numbers with their names, the named entries of a vector that are not 0, or plain numbers."""
    values = np.ravel(label)
    if values.dtype.kind in "iu":
        numbers = values[values != NO_LABEL][:MAX_LABELS].tolist()
        return ", ".join(f"{n} {classes[n]}" if 0 <= n < len(classes) else str(n) for n in numbers)
    if len(classes) != len(values):
        return ", ".join(f"{value:.4g}" for value in values[:MAX_LABELS])
    present = np.flatnonzero(values)[:MAX_LABELS]
    return ", ".join(classes[i] if values[i] == 1 else f"{classes[i]} {values[i]:.4g}" for i in present)


def short_key(key: str) -> str:
    return "/".join(key.replace("\\", "/").split("/")[-2:])


def fitted(text: str, width: int) -> tuple[str, Font]:
    """`text` cut in the middle to fit, and its font. Characters that no font has become escapes, and not boxes."""
    text = printable(_shortened(text, MAX_CHARACTERS))
    font = _font(None)
    if not text.isascii():
        fonts = [font, *filter(None, map(_system_font, SYSTEM_FONTS))]
        font = max(fonts, key=lambda font: sum(_has_glyph(font, character) for character in text))
        text = "".join(character if _has_glyph(font, character) else ascii(character)[1:-1] for character in text)
    shorter = (_shortened(text, length) for length in range(min(len(text), MAX_CHARACTERS), 0, -1))
    return next((line for line in shorter if font.getlength(line) <= width), ""), font


def _shortened(text: str, length: int) -> str:
    """Both ends stay, since names often differ only at one of them."""
    return text if len(text) <= length else f"{text[: length - length // 2]}...{text[len(text) - length // 2 :]}"


@cache
def _font(name: str | None) -> Font:
    return ImageFont.truetype(name, FONT_SIZE) if name else ImageFont.load_default(FONT_SIZE)


@cache
def _system_font(name: str) -> Font | None:
    with suppress(OSError):
        return _font(name)
    return None


@cache
def _has_glyph(font: Font, character: str) -> bool:
    return character.isascii() or bytes(font.getmask(character)) != bytes(font.getmask(NO_CHARACTER))
