"""Runs requests as a loader's thread does, and holds what Pillow and OpenCV make of the same input."""

import io
import warnings
from dataclasses import dataclass

import cv2
import numpy as np
from PIL import Image, ImageOps

import pixfeed as pf
from pixfeed.recipe.step import Step
from pixfeed.rendering.request import Request
from pixfeed.rendering.sinks import IntoOwnArrays
from pixfeed.rendering.workspace import Workspace
from pixfeed.sources.stored import Encoded

PILLOW_FILTERS = {
    "nearest": Image.Resampling.NEAREST,
    "area": Image.Resampling.BOX,
    "bilinear": Image.Resampling.BILINEAR,
    "bicubic": Image.Resampling.BICUBIC,
    "lanczos": Image.Resampling.LANCZOS,
}
OPENCV_FILTERS = {
    "nearest": cv2.INTER_NEAREST,
    "area": cv2.INTER_AREA,
    "bilinear": cv2.INTER_LINEAR,
    "bicubic": cv2.INTER_CUBIC,
    "lanczos": cv2.INTER_LANCZOS4,
}
_WORKSPACE = Workspace()


@dataclass(frozen=True, repr=False)
class Crop(Step):
    top: int
    left: int
    height: int
    width: int

    def plan(self, plan, draws):
        plan.crop(np.array((self.top, self.left)), (self.height, self.width))

    def of(self, pixels):
        return pixels[self.top : self.top + self.height, self.left : self.left + self.width]


def random_crop(rng, height, width):
    (top, bottom), (left, right) = (sorted(rng.integers(0, side, 2).tolist()) for side in (height, width))
    return Crop(top, left, bottom - top + 1, right - left + 1)


def plain(*steps, **options):
    """A recipe whose results look like Pillow's arrays."""
    return pf.Recipe(*steps, **{"dtype": "uint8", "layout": "HWC", **options})


def run(recipe, stored, keys=(0,), *, slots=None, workspace=_WORKSPACE, sink=None):
    request = Request(recipe, np.array(keys, np.uint64), sink or IntoOwnArrays(recipe), workspace, slots)
    request.render(stored)
    return request


def fast(data, *steps, slots=None, **options):
    """Render a JPEG that the fast path must take."""
    request = run(plain(*steps, **options), Encoded([data]), slots=slots)
    assert not request.failures
    assert not request.slow_rows, "the fast path declined"
    return request.sink.images[0]


def as_440(data):
    """Pillow cannot write 4:4:0. A 4:2:2 file has the same number of blocks once its sides are swapped."""
    at = data.index(b"\xff\xc0\0\x11") + 5
    return data[:at] + data[at + 2 : at + 4] + data[at : at + 2] + data[at + 4 : at + 6] + b"\x12" + data[at + 7 :]


def pillow_decode(data):
    with warnings.catch_warnings(action="ignore"), Image.open(io.BytesIO(data)) as image:
        return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def library_resize(pixels, size, interpolation, antialias):
    """Pillow's or OpenCV's resize of a uint8 or float32 (H, W, C) array, a channel at a time."""
    planes = [np.ascontiguousarray(plane) for plane in pixels.transpose(2, 0, 1)]
    if antialias:
        return np.dstack([Image.fromarray(p).resize(size[::-1], PILLOW_FILTERS[interpolation]) for p in planes])
    cv2.ipp.setUseIPP(False)  # Only x86 builds have Intel's library, and its pixels are not quite OpenCV's own.
    return np.dstack([cv2.resize(p, size[::-1], interpolation=OPENCV_FILTERS[interpolation]) for p in planes])


def gap(ours, theirs):
    assert ours.shape == theirs.shape
    return np.abs(ours.astype(np.float64) - theirs)
