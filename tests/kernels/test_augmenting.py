"""Operations on images and working memory that end at guard pages."""

import ctypes

import numpy as np
import pytest
from kernels.driving import run
from kernels.guards import GuardedWorkspace, guarded
from support import texture

import pixfeed as pf
from pixfeed.kernels.augmenting.operations import ERASE, LANES
from pixfeed.kernels.records import DTYPES
from pixfeed.sources.stored import Pixels

ANYWHERE = [
    pf.GaussianBlur((41, 3), (0.1, 9)),
    pf.GaussianBlur((1, 99), (0.1, 30)),
    *(pf.RandomRotation(180, filter, expand=True) for filter in ("nearest", "bilinear", "bicubic")),
    pf.RandomAffine(180, (1, 1), (0.001, 1000), (-89.9, 89.9, -89.9, 89.9), "bicubic", center=(-65_536, 9)),
    pf.RandomErasing(1, (0, 1)),
]
ON_COLOURS = [pf.ColorJitter(9, 9, 9, 0.5), pf.RandAugment(6, 30, interpolation="bilinear")]


class Moving(GuardedWorkspace):
    """Operates on a copy of the image that has just the room that is promised."""

    def operate(self, addresses, sizes, table, canvas, floats):
        area = max(sizes.prod(), (table["height"] * table["width"]).max())
        itemsize = np.dtype(DTYPES[canvas["dtype"][0]]).itemsize
        size = int(area * canvas["channels"][0] * itemsize)
        copy = guarded(size + LANES * itemsize * bool((table["code"] < ERASE).any()), self.at_start)
        ctypes.memmove(copy.ctypes.data, int(addresses[0]), size)
        self._scratch = self._allocate(0)
        super().operate(np.array([copy.ctypes.data]), sizes, table, canvas, floats)
        ctypes.memmove(int(addresses[0]), copy.ctypes.data, size)
        assert (copy[size:] == 0xFF).all()


@pytest.mark.parametrize("at_start", [False, True])
def test_operations_stay_within_their_memory(at_start):
    rng, workspace = np.random.default_rng(at_start), Moving()
    workspace.at_start = at_start
    for key in range(300):
        channels, floats = rng.choice([1, 2, 3, 3, 5]), key % 4 == 0
        pixels = texture(*rng.integers(1, rng.choice([4, 20, 90]), 2), channels).astype("f4" if floats else "u1")
        steps = ANYWHERE + ON_COLOURS * 3 * (channels in (1, 3) and not floats)
        options = {"layout": str(rng.choice(["CHW", "HWC"])), "dtype": str(rng.choice(DTYPES[:3]))}
        recipe = pf.Recipe(steps[rng.integers(len(steps))], channels="gray" if channels == 1 else "RGB", **options)
        stored = Pixels(pixels[None], np.zeros(1, np.int64))
        found = run(recipe, stored, [key], workspace=workspace).sink.images[0]
        assert np.array_equal(found, run(recipe, stored, [key]).sink.images[0]), recipe
