"""A mean file's channel order, axis order and units, converted from and to those of `Stats`."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.formats.binary import FilePath
from pixfeed.stats.values import BYTE_SCALE, CHANNEL_NAMES, Stats

CHOICES = {"order": ("RGB", "BGR"), "layout": ("CHW", "HWC", "HW"), "units": ("0-255", "0-1", "raw")}
MAX_VALUES = 1 << 26  # As many as the largest file holds in float64, which is what a Stats keeps.

_COLOUR_COUNTS = (3, 4)
_ROUNDING = 1e-6
_MOST_UNIT_VALUE = 2  # Above this, a mean that should be in 0–1 was surely given in 0–255.


class UnknownConventionError(DataError, ValueError):
    """A file that cannot tell its channel order, layout or units, where the caller has not said either."""


@dataclass(frozen=True)
class Conventions:
    """What a file's numbers mean. `None` is for what is not known."""

    order: str | None = None
    layout: str | None = None
    units: str | None = None

    def __post_init__(self) -> None:
        for name, choices in CHOICES.items():
            if (value := getattr(self, name)) not in (None, *choices):
                raise ValueError(f"{name} must be {_either(choices)}, got {value!r}")

    def over(self, other: Conventions) -> Conventions:
        """These conventions, with `other`'s in the gaps."""
        return Conventions(self.order or other.order, self.layout or other.layout, self.units or other.units)


def to_stats(
    path: FilePath, mean: NDArray[Any], std: NDArray[Any] | None, stated: Conventions, usual: Conventions
) -> Stats:
    """The statistics in a file's arrays, by the conventions that the caller `stated`, or else its format's."""
    known = stated.over(usual)
    layout = known.layout or _evident_layout(mean.shape)
    image = _as_image(path, "mean", mean, layout or "CHW")
    channels = len(image)
    _require(
        path,
        mean.shape,
        order=known.order is None and (layout is None or channels in _COLOUR_COUNTS),
        layout=layout is None,
        units=known.units is None,
    )
    spread = None if std is None else _as_image(path, "std", std, layout or "CHW")
    if spread is not None and spread.shape != (channels, 1, 1):
        raise DataError(f"{path} has a mean of {channels} channels, but a std of {spread.size}. Save one std for each.")

    units = known.units
    if units == "0-1" and not all(_within_one(array) for array in (image, spread) if array is not None):
        if stated.units:
            raise DataError(f'{path} holds values outside 0–1, so units="0-1" is wrong. Pass "0-255" or "raw".')
        units = "raw"  # Torch7 measures data in whatever units it is given.
    divisor = 255 if units == "0-255" else 1
    order = _channel_order(path, channels, stated, usual)
    is_image = image[0].size > 1
    try:
        return Stats(
            None if is_image else image[order].ravel() / divisor,
            None if spread is None else spread[order].ravel() / divisor,
            mean_image=image[order] / divisor if is_image else None,
            scale=1 if units == "raw" else BYTE_SCALE,
        )
    except ValueError as error:
        raise DataError(f"{path} holds no valid statistics: {error}. Compute them again.") from None


def from_stats(
    path: FilePath, values: NDArray[np.float64], scale: float, stated: Conventions, usual: Conventions
) -> NDArray[np.float64]:
    """One of a `Stats`' arrays, `(C,)` or `(C, H, W)`, as a file keeps it."""
    known = stated.over(usual)
    if scale != BYTE_SCALE and known.units != "raw":
        raise ValueError(
            f"Cannot write {path}: these statistics are not of 8-bit images, and the file cannot record that. "
            'Save them as .npz, or pass units="raw" both here and to load_stats.'
        )
    if scale == BYTE_SCALE and known.units != "0-1" and values.mean() > _MOST_UNIT_VALUE:
        raise ValueError(
            f"Cannot write {path}: a Stats holds values from 0 to 1, which would be multiplied by 255, "
            f"but these reach {values.max():.4g}. Divide them by 255 first."
        )
    _require(path, values.shape, order=not known.order and len(values) in _COLOUR_COUNTS, units=not known.units)
    values = values[_channel_order(path, len(values), stated, usual)]
    if known.units != "0-1":
        values = values * (255 if scale == BYTE_SCALE else 1 / scale)
    if known.layout in (None, "CHW"):
        return values
    if values.ndim == 1 or (known.layout == "HW" and len(values) > 1):
        raise ValueError(f"Cannot write {path}: layout={known.layout!r} does not fit the shape {values.shape}")
    return values[0] if known.layout == "HW" else values.transpose(1, 2, 0)


def _evident_layout(shape: tuple[int, ...]) -> str | None:
    """The layout, if the shape leaves no doubt: only one end of it can be the channels of a picture."""
    if len(shape) < 2:
        return "CHW"
    if len(shape) == 2:
        return None  # A grey image, or perhaps a row of means and a row of stds.
    first, middle, last = shape[-3:]
    if middle == 1 and 1 in (first, last):
        return "CHW" if last == 1 else "HWC"
    if (first in CHANNEL_NAMES) == (last in CHANNEL_NAMES):
        return None
    return "CHW" if first in CHANNEL_NAMES else "HWC"


def _as_image(path: FilePath, name: str, array: NDArray[Any], layout: str) -> NDArray[np.float64]:
    """`array` as float64 `(C, H, W)`. One value for each channel becomes `(C, 1, 1)`."""
    if not 0 < array.size <= MAX_VALUES:
        raise DataError(f"{path} has a {name} of {array.size:,} values, not 1 to {MAX_VALUES:,}. Check the path.")
    if layout == "HW" and array.ndim != 2:
        raise DataError(f'{path} has a {name} of the shape {array.shape}, so layout="HW" is wrong. Leave it out.')
    image: NDArray[Any]
    if array.ndim < 2:
        image = array.reshape(-1, 1, 1)
    elif array.ndim == 2:
        if layout != "HW":
            _require(path, array.shape, layout=True)
        image = array[None]
    elif array.shape[:-3] in ((), (1,)):
        image = array.reshape(array.shape[-3:])
        image = image.transpose(2, 0, 1) if layout == "HWC" else image
    else:
        raise DataError(f"{path} has a {name} of the shape {array.shape}, which is not one image. Check the path.")
    with np.errstate(invalid="ignore", over="ignore"):  # Stats refuses what is not finite.
        return image.astype(np.float64)


def _within_one(array: NDArray[np.float64]) -> bool:
    return not ((array < -_ROUNDING) | (array > 1 + _ROUNDING)).any()


def _channel_order(path: FilePath, channels: int, stated: Conventions, usual: Conventions) -> slice | list[int]:
    """The index that turns the file's order into RGB, and back. Alpha stays last."""
    if stated.order and channels not in CHANNEL_NAMES:
        raise UnknownConventionError(f"order={stated.order!r} has no meaning for the {channels} channels of {path}")
    is_reversed = stated.over(usual).order == "BGR" and channels in _COLOUR_COUNTS
    return [2, 1, 0, 3][:channels] if is_reversed else slice(None)


def _require(path: FilePath, shape: tuple[int, ...], **missing: bool) -> None:
    """Ask for every convention that is `missing`, all in one message."""
    choices = CHOICES | {"layout": ("HW",) if len(shape) == 2 else ("CHW", "HWC")}
    if names := [name for name, is_missing in missing.items() if is_missing]:
        raise UnknownConventionError(
            f"{path} does not record the {' or '.join(names)} of its {shape} array. "
            f"Pass {', and '.join(f'{name}={_either(choices[name])}' for name in names)}. "
            "(Caffe's means are BGR, CHW and 0-255; HW is a grey image; raw is the units of float data.)"
        )


def _either(choices: tuple[str, ...]) -> str:
    return " or ".join(f'"{choice}"' for choice in choices)
