"""Lets the windows of one image share its reading and its decoding."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.kernels import records
from pixfeed.recipe.plan import Plan
from pixfeed.recipe.recipe import BaseRecipe
from pixfeed.rendering.huge import HUGE_PIXELS
from pixfeed.rendering.memory import CACHE_LINE, address_of
from pixfeed.rendering.passes import rasters, run_passes, upright_sizes
from pixfeed.rendering.sinks import Rows
from pixfeed.rendering.workspace import Records, Workspace
from pixfeed.sources.stored import Encoded, FileRanges

_PLANES = BaseRecipe(dtype="uint8")


class Siblings:
    """The rows of a request that show the same image. Only the first of them is read."""

    def __init__(self, pictures: NDArray[np.int64]) -> None:
        self._pictures = pictures
        self._rows: dict[int, Rows] = {}  # by each first row

    def __bool__(self) -> bool:
        return bool(self._rows)

    def firsts(self, stored: FileRanges | Encoded, rows: Rows) -> tuple[FileRanges | Encoded, Rows]:
        groups: dict[int, list[int]] = {}
        for position, picture in enumerate(self._pictures[rows].tolist()):
            groups.setdefault(picture, []).append(position)
        if len(groups) == len(rows):
            return stored, rows
        self._rows.update({int(rows[group[0]]): rows[group] for group in groups.values() if len(group) > 1})
        at = np.array([group[0] for group in groups.values()])
        if isinstance(stored, Encoded):
            return Encoded([stored.items[i] for i in at.tolist()]), rows[at]
        return stored.take(at), rows[at]

    def of(self, row: int) -> list[int]:
        return self._rows[row].tolist() if row in self._rows else [row]

    def all(self, firsts: Rows) -> tuple[Rows, Rows]:
        """Every row that these stand for, and for each the position of its first."""
        groups = [self.of(row) for row in firsts.tolist()]
        return np.concatenate(groups), np.arange(len(firsts)).repeat(list(map(len, groups)))


def decode_shared(images: Records, plan: Plan, workspace: Workspace) -> Records:
    """Decode the part of a JPEG around its windows once, where that is less than decoding each.

    Return the records to draw from, which hold until the next call. An irregular JPEG becomes DECLINED.
    """
    view, is_jpeg = plan.passes[0], images["state"] == records.JPEG
    _, firsts, owners = np.unique(images["data"], return_index=True, return_inverse=True)
    if len(firsts) == len(images) or not is_jpeg.all():
        return images
    sizes = upright_sizes(images[firsts])
    own_start = np.broadcast_to(view.crop_start, view.crop_size.shape)
    start, stop = sizes.copy(), np.zeros_like(sizes)
    np.minimum.at(start, owners, own_start)
    np.maximum.at(stop, owners, own_start + view.crop_size)
    areas = (stop - start).prod(axis=1)
    is_shared = (np.bincount(owners) > 1) & (areas <= np.bincount(owners, view.crop_size.prod(axis=1)))
    is_shared &= (areas * is_shared).cumsum() <= HUGE_PIXELS
    if not is_shared.any():
        return images

    wholes, sizes, start, size = (
        images[firsts[is_shared]],
        sizes[is_shared],
        start[is_shared],
        (stop - start)[is_shared],
    )
    areas = areas[is_shared]
    pixels = workspace.planes(3 * int(areas.sum()) + CACHE_LINE)  # Rows are read in whole vectors.
    addresses = address_of(pixels) + 3 * (areas.cumsum() - areas)
    crop = Plan(sizes, "RGB", 3)
    crop.crop(start, size)
    run_passes(crop, _PLANES, wholes, False, addresses, False, workspace)
    # Each is described as the whole upright image, of which only the decoded part is ever touched.
    origins = addresses - start[:, 0] * size[:, 1] - start[:, 1]
    planes = rasters(origins, (*sizes.T, 3), (size[:, 1], 1, areas), len(wholes))
    is_sound = wholes["state"] != records.DECLINED
    shared, places = is_shared[owners].nonzero()[0], (is_shared.cumsum() - 1)[owners[is_shared[owners]]]
    drawn = images.copy()
    drawn[shared] = planes[places]
    images["state"][shared[~is_sound[places]]] = records.DECLINED
    return drawn
