"""Steps that pick from torchvision's 14 operations."""

from dataclasses import dataclass
from functools import cache
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from pixfeed.kernels.augmenting import operations
from pixfeed.recipe import arguments
from pixfeed.recipe.augmenting.base import OnColours
from pixfeed.recipe.augmenting.warps import WARPS, affine_matrices, backward, checked_sampling
from pixfeed.recipe.boxes import Floats
from pixfeed.recipe.draws import Draws, whole_between
from pixfeed.recipe.filling import Fill, Filling
from pixfeed.recipe.plan import Plan

MAX_OPS, MAX_BINS = 100, 1000
# In torchvision's order. The warps come after the first, and take their code from the filter.
KINDS = 14
SHEAR_X, SHEAR_Y, SHIFT_X, SHIFT_Y, TURN = range(1, 6)
_RECOLOURINGS = (
    *(operations.BRIGHTNESS, operations.SATURATION, operations.CONTRAST, operations.SHARPNESS),
    *(operations.POSTERIZE, operations.SOLARIZE, operations.AUTOCONTRAST, operations.EQUALIZE),
)
_AMOUNT = 0  # the column that is not a warp's


@dataclass(frozen=True)
class _Reach:
    """What the last bin does."""

    shear: float
    shift: float  # in pixels, or below 1 a share of the side
    degrees: float
    blend: float
    lost_bits: int


def _spaced(first: float, last: Any, bins: int, places: Any) -> Any:
    """Rounded as torch.linspace is. That decides, for the many thresholds and shifts that are all but whole."""
    last = np.float32(last)
    step = np.float64((last - first) / np.float32(bins - 1))
    return np.where(places < bins // 2, first + step * places, last - step * (bins - 1 - places)).astype(np.float32)


@cache
def _table(reach: _Reach, bins: int) -> Floats:
    """(kinds, bins, signs, columns): a recolouring's amount, then a column for each warp. A shift has its sign."""
    table, places = np.zeros((KINDS, bins, 2, TURN + 1)), np.arange(bins)[:, None]
    signed = places / (bins - 1) * (1, -1)
    table[SHEAR_X, ..., SHEAR_X] = table[SHEAR_Y, ..., SHEAR_Y] = np.arctan(reach.shear * signed)
    table[SHIFT_X, ..., SHIFT_X] = table[SHIFT_Y, ..., SHIFT_Y] = (1, -1)
    table[TURN, ..., TURN] = -np.radians(reach.degrees * signed)
    amounts = table[TURN + 1 :, ..., _AMOUNT]
    amounts[:4], amounts[4] = 1 + reach.blend * signed, np.rint(8 - places / ((bins - 1) / reach.lost_bits))
    amounts[5] = _spaced(1, 0, bins, places) * np.float32(255)
    return table


class _Policy(Filling, OnColours):
    num_magnitude_bins: int
    interpolation: str
    fill: Fill
    _REACH: ClassVar[_Reach]

    def _check_shared(self) -> None:
        self._keep(**checked_sampling(self.interpolation, self.fill))
        self._keep(
            num_magnitude_bins=arguments.whole_number("num_magnitude_bins", self.num_magnitude_bins, 2, MAX_BINS)
        )

    def _pick(self, plan: Plan, draws: Draws, magnitude: int | None = None) -> None:
        last = np.array((KINDS - 1, self.num_magnitude_bins - 1, 1))
        kinds, bins, signs = whole_between(0, last, draws.uniform(3)).T
        self._operate(plan, kinds, bins if magnitude is None else magnitude, signs)

    def _operate(self, plan: Plan, kinds: NDArray[np.int64], bins: Any, signs: NDArray[np.int64]) -> None:
        rows, sides = _table(self._REACH, self.num_magnitude_bins)[kinds, bins, signs], plan.size[:, ::-1]
        farthest = self._REACH.shift * (sides if self._REACH.shift < 1 else 1)
        lengths = _spaced(0, farthest, self.num_magnitude_bins, np.reshape(bins, (-1, 1)))
        shifts = np.trunc(rows[:, SHIFT_X : SHIFT_Y + 1] * lengths)
        centres = sides * ((kinds == TURN) / 2)[:, None]  # Shears hold the top left corner.
        matrices = affine_matrices(centres, rows[:, TURN], shifts, 1, (rows[:, SHEAR_X], rows[:, SHEAR_Y]))
        values = np.where((kinds > TURN)[:, None], rows, backward(matrices))
        codes = np.array((operations.NOTHING, *[WARPS[self.interpolation]] * TURN, *_RECOLOURINGS))[kinds]
        # Whole pixels need no filter.
        codes[(kinds == SHIFT_X) | (kinds == SHIFT_Y)] = operations.WARP_NEAREST
        plan.operate(codes, values, plan.for_each_channel(self.fill), warp=matrices)


@dataclass(frozen=True, repr=False)
class RandAugment(_Policy):
    """Apply `num_ops` random operations, each at bin `magnitude` of `num_magnitude_bins`. Boxes follow the warps."""

    num_ops: int = 2
    magnitude: int = 9
    num_magnitude_bins: int = 31
    interpolation: str = "nearest"
    fill: Fill = 0
    _REACH = _Reach(shear=0.3, shift=150 / 331, degrees=30, blend=0.9, lost_bits=4)

    def __post_init__(self) -> None:
        self._check_shared()
        self._keep(num_ops=arguments.whole_number("num_ops", self.num_ops, 0, MAX_OPS))
        self._keep(magnitude=arguments.whole_number("magnitude", self.magnitude, 0, self.num_magnitude_bins - 1))

    def plan(self, plan: Plan, draws: Draws) -> None:
        for _ in range(self.num_ops):
            self._pick(plan, draws, self.magnitude)


@dataclass(frozen=True, repr=False)
class TrivialAugmentWide(_Policy):
    """Apply one random operation, at a random one of `num_magnitude_bins` strengths. Boxes follow the warps."""

    num_magnitude_bins: int = 31
    interpolation: str = "nearest"
    fill: Fill = 0
    _REACH = _Reach(shear=0.99, shift=32, degrees=135, blend=0.99, lost_bits=6)

    def __post_init__(self) -> None:
        self._check_shared()

    def plan(self, plan: Plan, draws: Draws) -> None:
        self._pick(plan, draws)
