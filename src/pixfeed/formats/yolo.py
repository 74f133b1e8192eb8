"""YOLO's label files and lists of class names."""

import re
from pathlib import Path

from pixfeed.errors import DataError
from pixfeed.formats.text_files import read_lines, read_text

LOW, HIGH = -0.01, 1.01  # Ultralytics' tolerance for coordinates
_MAX_CLASS = 1 << 24
_NAMES_TITLE = re.compile(r"classes|labels|names|categories|(class|label|category)[ _]?names?|\w.*:", re.IGNORECASE)

Row = tuple[float, float, float, float, float]
"""The class, and x1, y1, x2, y2 as fractions of the image."""


def read_labels(path: str, class_count: int = 0, keypoint_values: int = 0) -> tuple[list[Row], list[int]]:
    """The boxes, and the numbers of the lines that were left out because they repeat an earlier one.

    A polygon gives the box around it. A row with `keypoint_values` numbers after its box gives the box.
    """
    rows: dict[tuple[float, ...], Row] = {}
    repeats = []
    for number, line in enumerate(read_text(path).split("\n"), 1):
        if not (words := line.split()):
            continue
        try:
            values = _numbers(words[:5] if len(words) == 5 + keypoint_values else words)
            if values in rows:
                repeats.append(number)
            else:
                rows[values] = _row(values, class_count)
        except ValueError as error:
            raise DataError(f"{path}, line {number}: {error}. Correct the line.") from None
    return list(rows.values()), repeats


def _numbers(words: list[str]) -> tuple[float, ...]:
    try:
        return tuple(map(float, words))
    except ValueError:
        found = " ".join(words[:9])
        raise ValueError(f"expected numbers with decimal points and blanks between them, got {found!r:.100}") from None


def _row(values: tuple[float, ...], class_count: int) -> Row:
    if len(values) < 5 or len(values) % 2 == 0:
        raise ValueError(
            f"expected 5 numbers (class, centre x, centre y, width, height) or a class and a polygon's points, "
            f"got {len(values)}"
        )
    label = values[0]
    if not (0 <= label < _MAX_CLASS and label.is_integer()):
        raise ValueError(f"the class must be a whole number from 0, got {label:g}")
    if label >= class_count > 0:
        raise ValueError(f"there is no class {label:.0f}: the {class_count:,} names count from 0")
    for value in values[1:]:
        if not LOW <= value <= HIGH:
            raise ValueError(f"coordinates must be fractions of the image, from 0 to 1, got {value:g}")
    if len(values) > 5:
        return label, min(values[1::2]), min(values[2::2]), max(values[1::2]), max(values[2::2])
    _, x, y, width, height = values
    if width < 0 or height < 0:
        raise ValueError("the width or the height is negative")
    return label, x - width / 2, y - height / 2, x + width / 2, y + height / 2


def read_names(path: Path) -> list[str]:
    """A name on each line, as in `obj.names` and `classes.txt`."""
    lines = [(number, name) for number, name in read_lines(path) if not name.startswith("# ")]
    # Taken for a name, a title would give every class the name of the one before.
    is_set_apart = len(lines) > 2 and lines[1][0] - lines[0][0] > 1 == lines[2][0] - lines[1][0]
    if lines and (is_set_apart or _NAMES_TITLE.fullmatch(lines[0][1])):
        raise DataError(
            f"{path}, line {lines[0][0]}: {lines[0][1]!r:.80} looks like a title, and would be class 0. "
            "Keep only the names, with no empty line between them."
        )
    return [name for _, name in lines]
