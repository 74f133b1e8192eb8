"""Folds steps into as few passes over the pixels as gives exactly the same result. Pairs are (rows, columns)."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.decoding.options import MAX_PIXELS
from pixfeed.kernels.augmenting.operations import BLUR, ERASE, LANES, NOTHING, SHARPNESS
from pixfeed.recipe.boxes import Boxes, Floats, Move
from pixfeed.recipe.passes import Affine, Edit, Filter, Operation, Pairs, Pass

MAX_SIDE = 1 << 30  # of an image between steps, of which a crop may keep little
OVERSHOOTING = ("bicubic", "lanczos")


class Unfit(Exception):
    """Some images cannot take a step. `reasons` has a predicate for each of their positions."""

    def __init__(self, reasons: dict[int, str]) -> None:
        super().__init__(reasons)
        self.reasons = reasons


class Split(Exception):
    """The images go different ways, so each of `groups` must be planned on its own."""

    def __init__(self, groups: list[NDArray[np.bool_]]) -> None:
        super().__init__(groups)
        self.groups = groups


class Plan:
    """What is to be done to several images. Steps call its methods in their order.

    An image's result must never depend on which others are planned with it.
    """

    def __init__(self, size: Pairs, channels: str, channel_count: int, boxes: Boxes | None = None) -> None:
        self.passes = [Pass(size)]
        self.channels, self.channel_count = channels, channel_count
        self.source_size = self.size = size  # `size` is each image's after the steps so far
        self.given_boxes = boxes  # as the source has them, which may be beyond the image
        self._boxes = boxes and boxes.clipped(size)
        self._moves: list[Callable[[], Move]] = []  # Most plans never need them, so they are made on demand.
        self._followed = 0  # how many of them the boxes have been through
        self._content = size, 0  # the size of what counts as picture, and how many moves came before it
        self._after_affine = False
        self._chosen: NDArray[np.bool_] | None = None  # see `only`
        self.operates = False  # whether these steps may have operations, for these images or for others

    @property
    def boxes(self) -> Boxes | None:
        """Where the boxes are after the steps so far. A step may set it, to drop some."""
        if self._boxes:
            for move in self._moves[self._followed :]:
                self._boxes = self._boxes.moved(move())
        self._followed = len(self._moves)
        return self._boxes

    @boxes.setter
    def boxes(self, boxes: Boxes | None) -> None:
        self._boxes, self._followed = boxes, len(self._moves)

    def content(self) -> Floats:
        """(samples, 4): the box around what is picture and not padding, or zeros if there is none."""
        size, first = self._content
        boxes = reduce(lambda boxes, move: boxes.moved(move()), self._moves[first:], Boxes.around(size))
        corners = np.zeros((len(self.size), 4))
        corners[boxes.owners] = boxes.corners
        return corners

    def count_as_content(self) -> None:
        """From here on, the padding so far is picture too."""
        self._content = self.size, len(self._moves)

    def matrices(self) -> Floats:
        """(samples, 3, 3): from the source's (x, y, 1) to the result's."""
        return reduce(lambda before, move: move().matrices() @ before, self._moves, Move(self.size).matrices())

    @contextmanager
    def only(self, chosen: NDArray[np.bool_] | None) -> Iterator[None]:
        """Within it, `flip`, `edit`, `operate` and `refuse` leave the other images alone. None chooses all."""
        outer = self._chosen
        self._chosen = outer if chosen is None else self._among_chosen(chosen)
        yield
        self._chosen = outer

    def _among_chosen(self, where: Any) -> Any:
        return where if self._chosen is None else self._chosen if where is None else where & self._chosen

    @property
    def is_normalised(self) -> bool:
        return any(view.affine for view in self.passes)

    def for_each_channel(self, values: Sequence[float] | float) -> NDArray[np.float32]:
        return np.full(self.channel_count, values, np.float32)

    def refuse(self, unfit: Any, remedy: str) -> None:
        unfit = self._among_chosen(unfit)
        if unfit.any():
            sizes = self.size.tolist()
            raise Unfit(
                {i: f"is {sizes[i][0]:,} high and {sizes[i][1]:,} wide {remedy}" for i in unfit.nonzero()[0].tolist()}
            )

    def branch(self, choices: NDArray[Any]) -> int:
        """The choice that all the images share. If they differ, planning starts again for each choice."""
        if (choices != choices[0]).any():
            raise Split([choices == choice for choice in np.unique(choices)])
        return int(choices[0])

    def finish(self, planar_levels: bool = False) -> None:
        """`planar_levels` says that the result is uint8 CHW, as operations want their images."""
        last = self.passes[-1]
        if not (last.holds(Operation) and all(_suits_result(edit, planar_levels) for edit in last.edits)):
            self._pass(fits=True)
        self._check_size()
        for view, following in pairwise(self.passes):
            view.narrow_to(following)

    def _check_size(self) -> None:
        self.refuse(
            self.size.prod(axis=1) > MAX_PIXELS,
            f"after resizing, above the limit of {MAX_PIXELS:,} pixels. Give Resize a max_size",
        )

    def _check_held_size(self) -> None:
        # A new pass may be needed by other images only. Large plans are split before they run, so refuse then.
        if len(self.size) == 1:
            self._check_size()

    def _pass(self, fits: bool) -> Pass:
        """The last pass if the next step `fits` into it, or else a new one."""
        if not fits or self.passes[-1].edits:
            self._check_held_size()
            self.passes.append(Pass(self.size))
        self._after_affine = False
        return self.passes[-1]

    def _pairs(self, size: Any) -> Pairs:
        pairs = np.empty_like(self.size)
        pairs[:] = size
        return pairs

    def crop(self, start: Any, size: Any) -> None:
        """Keep a rectangle that lies within each image."""
        size = self._pairs(size)
        self._pass(fits=True).crop(start, size)
        self.size = size
        self._moves.append(lambda: Move(size, shift=-start, cuts=True))

    def flip(self, where: NDArray[np.bool_]) -> None:
        """`where` is (samples, 2): flip top to bottom, and left to right."""
        size, where = self.size, where if self._chosen is None else where & self._chosen[:, None]
        self._pass(fits=True).flip(where)
        self._moves.append(lambda: Move(size, 1.0 - 2 * where, size * where))

    def resize(self, size: Any, filter: Filter, antialias: bool) -> None:
        """Only without `antialias` may each image have a filter of its own."""
        before, size, self._after_affine = self.size, self._pairs(size), False
        self.refuse((size > MAX_SIDE).any(axis=1), "and too thin to resize. Give Resize a max_size")
        if antialias and filter in OVERSHOOTING:
            # Pillow clamps between its two passes, so their order shows. The kernel goes across first, and so does
            # Pillow 13 unless an image loses more than twice as many rows as columns.
            lost = self.size - size
            down_first = (lost[:, 0] > np.maximum(2 * lost[:, 1], 0)) & (lost[:, 1] != 0)
            if down_first.any():
                # The others are resized in one of the two passes, and copied in the other while they are smaller.
                between = np.where((size.prod(axis=1) < self.size.prod(axis=1))[:, None], size, self.size)
                between[down_first] = (self.size - lost * (1, 0))[down_first]
                self._resample(between, filter, antialias)
        self._resample(size, filter, antialias)
        self._moves.append(lambda: Move(size, size / before))

    def _resample(self, size: Pairs, filter: Filter, antialias: bool) -> None:
        last = self.passes[-1]
        if (size != self.size).any():
            self._pass(fits=not (last.resampling or last.padding or last.affine)).resize(size, filter, antialias)
            self.size = size

    def pad(self, before: Any, after: Any, mode: str = "constant", fill: tuple[float, ...] = (0.0,)) -> None:
        """Add rows and columns. No amount may be negative."""
        added, last, self._after_affine = before + after, self.passes[-1], False
        if not added.any():
            return
        joins = mode == "constant" and last.padding == (mode, fill) and last.pads_last == bool(last.affine)
        view = self._pass(fits=(joins or not last.shows_padding()) and (mode == "constant" or not last.has_image))
        view.pad(before, added, mode, fill)
        size = self.size = view.size
        self._moves.append(lambda: Move(size, shift=before))

    def normalize(self, affine: Affine) -> None:
        last = self.passes[-1]
        # Joining changes the rounding, so it may depend on the steps alone.
        if self._after_affine and last.affine and affine.image is None:
            last.affine = last.affine.then(affine)
        else:
            self._pass(fits=not last.affine).affine = affine
        self._after_affine = True

    def edit(
        self,
        function: Callable[[int, NDArray[Any]], NDArray[Any]],
        where: NDArray[np.bool_] | None = None,
        size: Any = None,
        warp: Floats | None = None,
    ) -> None:
        """Hand each image, or those `where` says, to `function`: see `Edit`. Channels are in the recipe's order.

        If it moves pixels, `warp` says how, as in `Move`, and `size` may change. Both cover the other images too.
        """
        self._after_affine, where = False, self._among_chosen(where)
        if where is None or where.any():
            view, (after, warp) = self._pass_for(Edit), self._moved(size, warp)
            view.edits.append(Edit(function, where, after, warp))

    def operate(
        self,
        codes: Any,
        values: Any,
        constants: NDArray[np.float32] | None = None,
        size: Any = None,
        warp: Floats | None = None,
    ) -> None:
        """Like `edit`, for what the kernels can do: see `Operation`."""
        self._after_affine, self.operates = False, True
        codes = codes if self._chosen is None else np.where(self._chosen, codes, NOTHING)
        if np.count_nonzero(codes):
            self._pass_for(Operation).edits.append(Operation(codes, values, constants, *self._moved(size, warp)))

    def _pass_for(self, kind: type[Edit] | type[Operation]) -> Pass:
        self._check_held_size()
        return self.passes[-1] if self.passes[-1].holds(kind) else self._pass(fits=True)

    def _moved(self, size: Any, warp: Floats | None) -> tuple[Pairs, Floats | None]:
        """Note what an edit or an operation does to the chosen images, and return all the sizes and warps."""
        chosen = self._chosen
        if size is not None:
            self.size = self._pairs(size if chosen is None else np.where(chosen[:, None], size, self.size))
            self._check_held_size()
        after = self.size
        if warp is not None:
            warp = warp if chosen is None else np.where(chosen[:, None, None], warp, np.eye(2, 3))
            self._moves.append(lambda: Move(after, warp=warp, cuts=True))
        return after, warp


def _suits_result(operation: Operation, planar_levels: bool) -> bool:
    """Whether it can be done in the result's own memory, beside which other threads write."""
    codes = operation.codes
    suits = (codes >= ERASE) | (codes == NOTHING)
    if planar_levels:  # Colours are changed in whole vectors.
        suits = suits | (codes < BLUR) & (codes != SHARPNESS) & (operation.size.prod(axis=1) % LANES == 0)
    return bool(np.all(suits))
