"""Checks of arguments. Each returns the value in the one form that is stored, compared and saved."""

import math
from collections.abc import Collection
from enum import Enum
from numbers import Integral, Real
from typing import Any

import numpy as np

from pixfeed.kernels.records import FILTERS

MAX_LENGTH = 65_536  # of a size or a padding, in pixels
MAX_FILTER_CODE = 7  # Smaller numbers are OpenCV's or Pillow's codes, which disagree. Larger ones are a width.
_OTHER_FILTER_NAMES = {"box": "area", "nearest-exact": "nearest", "nearest_exact": "nearest"}


def _listed(given: Any) -> list[Any]:
    plain = given.tolist() if hasattr(given, "tolist") else given
    return list(plain) if isinstance(plain, list | tuple) else [plain]


def whole_number(name: str, given: Any, least: int, most: int | None = None) -> int:
    if not isinstance(given, Integral) or isinstance(given, bool):
        raise TypeError(f"{name} must be a whole number, got {given!r}")
    if int(given) < least or (most is not None and int(given) > most):
        raise ValueError(
            f"{name} must be {f'at least {least}' if most is None else f'from {least} to {most:,}'}, got {given}"
        )
    return int(given)


def lengths(name: str, given: Any, counts: tuple[int, ...], least: int = 1) -> tuple[int, ...]:
    values = _listed(given)
    if len(values) not in counts:
        raise ValueError(f"{name} must be {' or '.join(map(str, counts))} whole numbers, got {given!r}")
    return tuple(whole_number(name, value, least, MAX_LENGTH) for value in values)


def height_and_width(given: Any) -> tuple[int, int]:
    values = lengths("size", given, (1, 2))
    return values[0], values[-1]


def numbers(name: str, given: Any) -> tuple[float, ...]:
    values = _listed(given)
    if not values or not all(isinstance(value, Real) and not isinstance(value, bool) for value in values):
        raise TypeError(f"{name} must be a number or a list of numbers, got {given!r:.80}")
    if not all(map(math.isfinite, values)):
        raise ValueError(f"{name} must be finite, got {given!r:.80}")
    return tuple(map(float, values))


def number(name: str, given: Any) -> float:
    values = numbers(name, given)
    if len(values) != 1:
        raise TypeError(f"{name} must be one number, got {given!r:.80}")
    return values[0]


def interval(name: str, given: Any) -> tuple[float, float]:
    values = numbers(name, given)
    if len(values) != 2 or not 0 <= values[0] <= values[1] or not values[1]:
        raise ValueError(f"{name} must be (low, high) with 0 <= low <= high and high above 0, got {given!r}")
    return values[0], values[1]


def not_negative(name: str, given: Any) -> float:
    if (value := number(name, given)) < 0:
        raise ValueError(f"{name} cannot be negative, got {given!r}")
    return value


def scale_and_ratio(scale: Any, ratio: Any) -> dict[str, tuple[float, float]]:
    """The share of the area and the aspect of a random rectangle."""
    checked = {"scale": interval("scale", scale), "ratio": interval("ratio", ratio)}
    if not checked["ratio"][0]:
        raise ValueError(f"ratio must be above 0, got {checked['ratio']!r}")
    return checked


def seed(given: Any) -> int:
    return whole_number("seed", given, 0, 2**64 - 1)


def resampling(interpolation: Any, antialias: Any) -> dict[str, Any]:
    return {"interpolation": filter_name(interpolation), "antialias": flag("antialias", antialias)}


def probability(given: Any) -> float:
    if not 0 <= (p := number("p", given)) <= 1:
        raise ValueError(f"p must be between 0 and 1, got {given!r}")
    return p


def flag(name: str, given: Any) -> bool:
    if not isinstance(given, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {given!r}")
    return bool(given)


def choice(name: str, given: Any, options: Collection[str]) -> str:
    for option in options:
        if isinstance(given, str) and given.lower() == option.lower():
            return option
    raise ValueError(f"{name} must be one of {', '.join(map(repr, options))}, got {given!r}")


def filter_name(given: Any) -> str:
    """Also takes torchvision's InterpolationMode and Pillow's Resampling, by name."""
    name = given.name if isinstance(given, Enum) else given
    if isinstance(name, Integral) and int(name) > MAX_FILTER_CODE:
        raise ValueError(f"interpolation must be a name, got {name}. A size is one argument, such as ({name}, {name})")
    return choice("interpolation", _OTHER_FILTER_NAMES.get(str(name).lower(), name), FILTERS)
