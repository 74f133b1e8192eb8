"""Follows samples' boxes from their annotations, through the plans, to the results."""

import copy
from collections.abc import Container
from dataclasses import dataclass, replace
from itertools import groupby
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.recipe.boxes import Boxes, Floats
from pixfeed.recipe.passes import Pairs
from pixfeed.recipe.plan import Plan, Unfit
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.sources import Source
from pixfeed.sources.annotations import Annotations
from pixfeed.sources.windows import Windows

if TYPE_CHECKING:
    from pixfeed.rendering.masks import MaskTracker
    from pixfeed.rendering.workspace import Workspace

Rows = NDArray[np.int64]


@dataclass(frozen=True, slots=True, eq=False)
class Tracked:
    """What became of some images and their boxes."""

    annotations: Annotations  # of the boxes that are left, with corners in the results' pixels
    source_sizes: Pairs
    matrices: Floats  # as `Plan.matrices`
    content: NDArray[np.float32]  # as `Plan.content`

    def take(self, rows: Rows) -> Tracked:
        return Tracked(self.annotations.take(rows), self.source_sizes[rows], self.matrices[rows], self.content[rows])

    @classmethod
    def join(cls, parts: list[Tracked]) -> Tracked:
        columns = zip(*((part.source_sizes, part.matrices, part.content) for part in parts), strict=True)
        return cls(Annotations.join([part.annotations for part in parts]), *map(np.concatenate, columns))


class Tracker:
    """Hands plans their boxes and, if it `reports`, notes where they went. Threads may share it, on different rows.

    Boxes are placed on the `upright` picture, or else on the picture as it is stored.
    """

    def __init__(
        self,
        annotations: Annotations,
        upright: bool,
        reports: bool,
        picture_count: int = 0,
        masks: MaskTracker | None = None,
    ) -> None:
        self.masks = masks
        self._adopted: dict[int, tuple[Tracked, int]] = {}  # by row: what another tracker found, and the row there
        self.annotations, self.upright, self.reports = annotations, upright, reports
        self.picture_count = picture_count  # of a source of windows
        count, boxes = len(annotations), len(annotations.labels)
        self._numbered = replace(annotations, labels=np.arange(boxes), extras={})
        self._first = 0
        self._orientations, self._unshrunk = np.ones(count, np.int64), np.zeros((count, 2), np.int64)
        self._corners, self._content = np.zeros((boxes, 4), np.float32), np.zeros((count, 4), np.float32)
        self._source_sizes, self._matrices = np.zeros((count, 2), np.int64), np.zeros((count, 3, 3))

    @classmethod
    def of(cls, data: Source, indices: Rows, recipe: BaseRecipe, masks: MaskTracker | None = None) -> Tracker | None:
        """A source that has `annotations` but not `has_boxes` gives them to the plans alone, as windows do."""
        annotations, count = data.annotations(indices), len(data.images) if isinstance(data, Windows) else 0
        if annotations is None and masks:
            annotations = Annotations.background(len(indices))
        return None if annotations is None else cls(annotations, recipe.decoding.exif, data.has_boxes, count, masks)

    @property
    def pictures(self) -> NDArray[np.int64] | None:
        """For windows: the number of each row's image."""
        return self.annotations.image_ids[self._first :] if self.picture_count else None

    def starting_at(self, first: int) -> Tracker:
        """The same notes, for a request whose row 0 is row `first` here."""
        part = copy.copy(self)
        part._first = first
        return part

    def note_orientations(self, rows: Any, orientations: Any) -> None:
        """What the files say, whether or not the recipe turns them."""
        self._orientations[self._first + rows] = orientations

    def orientations(self, rows: Rows) -> NDArray[np.int64]:
        return self._orientations[self._first + rows]

    def note_shrunk(self, rows: Rows, source_sizes: Pairs) -> None:
        """The plans will be for smaller copies of images of these sizes."""
        self._unshrunk[self._first + rows] = source_sizes

    def _sources(self, rows: Rows, sizes: Pairs) -> Pairs | None:
        """The sizes of the images that these were shrunk from, unless none was."""
        unshrunk = self._unshrunk[rows]
        return np.where(unshrunk > 0, unshrunk, sizes) if unshrunk.any() else None

    def boxes(self, rows: Rows, sizes: Pairs) -> Boxes:
        """For a plan of images of these sizes. It raises `Unfit` for those whose annotation is of another size."""
        rows = self._first + rows
        taken, orientations = self._numbered.take(rows), self._orientations[rows]
        if (sources := self._sources(rows, sizes)) is not None:
            scales, sizes = np.tile((sizes / sources)[:, ::-1], 2), sources
        if not self.upright:
            sizes = np.where((orientations > 4)[:, None], sizes[:, ::-1], sizes)
        corners, faults = taken.place(sizes, orientations, self.upright)
        if faults:
            raise Unfit(faults)
        return Boxes(corners if sources is None else corners * scales[taken.owners], taken.owners, taken.labels)

    def note_plan(self, rows: Rows, plan: Plan) -> None:
        """A row may be planned again, and the last plan counts."""
        if self.reports and plan.given_boxes and (boxes := plan.boxes):
            rows = self._first + rows
            self._corners[plan.given_boxes.origins] = 0
            self._corners[boxes.origins] = boxes.corners
            self._source_sizes[rows], self._matrices[rows] = plan.source_size, plan.matrices()
            self._content[rows] = plan.content()
            if (sources := self._sources(rows, plan.source_size)) is not None:
                self._source_sizes[rows] = sources
                self._matrices[rows, :, :2] *= (plan.source_size / sources)[:, None, ::-1]

    def follow_masks(self, rows: Rows, left_out: Container[int], plan: Plan, workspace: Workspace) -> dict[int, str]:
        """Render the masks of a plan's rows, but for the positions `left_out`. Return what is wrong, by position."""
        if not self.masks:
            return {}
        rows = self._first + rows
        sizes = plan.source_size if (sources := self._sources(rows, plan.source_size)) is None else sources
        return self.masks.follow(rows, left_out, plan, sizes, self._orientations[rows], workspace)

    def adopt(self, other: Tracker, tracked: Tracked) -> None:
        """Let this request's results be those of another tracker, whose images were made of several."""
        self._adopted.update({self._first + row: (tracked, row) for row in range(len(tracked.matrices))})
        if self.masks and other.masks:
            for row, mask in other.masks.results.items():
                self.masks.keep(self._first + row, mask)

    def result(self, rows: Rows) -> Tracked:
        """For rows that have been rendered. It shares no memory with the tracker or the source."""
        if self._adopted:
            runs = groupby((self._adopted[row] for row in rows.tolist()), lambda entry: entry[0])
            return Tracked.join([tracked.take(np.array([row for _, row in run])) for tracked, run in runs])
        taken = replace(self.annotations, corners=self._corners).take(rows)
        is_left: Any = (taken.corners[:, 2:] > taken.corners[:, :2]).all(axis=1)
        left = taken if is_left.all() else taken.keep(is_left)
        return Tracked(left, self._source_sizes[rows], self._matrices[rows], self._content[rows])
