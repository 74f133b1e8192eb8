"""`fit_stats`: what to measure, and whether it is known already."""

import hashlib
import logging
import os
from collections.abc import Callable
from functools import cache as once
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from pixfeed import sources
from pixfeed.errors import DataError, checked_on_error
from pixfeed.fitting.cache import Entry, checked_place
from pixfeed.loader.batch import Skipped
from pixfeed.loader.cpus import checked_threads
from pixfeed.loader.loader import Loader
from pixfeed.recipe import arguments, draws
from pixfeed.recipe.arguments import flag, whole_number
from pixfeed.recipe.files import to_json
from pixfeed.recipe.normalize import Normalize
from pixfeed.rendering.recipe import Recipe, checked_recipe
from pixfeed.sources import Source
from pixfeed.sources.arrays import Array
from pixfeed.stats.archive import Archive
from pixfeed.stats.values import CHANNEL_NAMES, Stats

if TYPE_CHECKING:
    from pixfeed.fitting.measuring import Measurer
    from pixfeed.loader.sweep import Walk

METHOD = 1  # Raise it when the same data and recipe would give other numbers.
_log = logging.getLogger(__name__)


def fit_stats(
    data: Any,
    recipe: Recipe | None = None,
    *,
    samples: int | None = None,
    seed: int = 0,
    mean_image: bool = False,
    histogram: bool = False,
    cache: bool | str | os.PathLike[str] | None = True,
    threads: int | None = None,
    on_error: str = "raise",
    progress: Callable[[int, int], object] | None = None,
    walk: "Walk | None" = None,  # noqa: UP037
) -> Stats:
    """The mean and the std of each channel over all pixels, in RGB order: 0–1, or a float array's own units.

    Args:
        data: A source, or anything that `pf.open` takes.
        recipe: Measure after its steps up to `Normalize`, in their `for_eval()` form. Without one, at full size.
        samples: Measure only this many images, drawn without replacement by `seed`.
        mean_image: Also average the images, which must then have one size.
        histogram: Also count each level of 8-bit data.
        cache: True for the user's cache folder, False for none, or a folder or `.npz` file.
        threads: By default, one for each usable CPU. The result does not depend on it.
        on_error: With "skip", leave out the images that cannot be read, and log a warning.
        progress: Called with the numbers of images done and in all, unless the cache has the answer.
        walk: For integrations, which run the work elsewhere.
    """
    recipe = None if recipe is None else checked_recipe(recipe)
    if progress is not None and not callable(progress):
        raise TypeError(f"progress must be a function of (done, total), got {progress!r:.80}")
    extras = flag("mean_image", mean_image), flag("histogram", histogram)
    threads = checked_threads(threads)
    skips, place = checked_on_error(on_error) == "skip", checked_place(cache)
    source = _opened(data)
    indices, measured = draw_samples(len(source), samples, seed), measured_recipe(recipe, source)
    chosen = source if indices is None else source[indices]
    if cache is True and isinstance(source, Array) and not measured.steps:
        place = None  # Hashing an array takes longer than summing it.
    skipped: list[Skipped] = []
    on_failure = skipped.append if skips else None

    @once
    def measurer() -> Measurer:
        from pixfeed.fitting.measuring import Measurer  # It loads Numba, which a hit does not need.

        return Measurer(source, measured, threads, walk, *extras)

    def measure() -> Stats:
        skipped.clear()
        if (stats := measurer().measure(indices, on_failure, progress)) is None:
            raise DataError(f"Every sample was skipped. The first: {skipped[0]}.")
        return stats

    def if_valid(found: Archive | None) -> Stats | None:
        """A file may have failed for a passing reason, so those that an entry lacks are tried again."""
        skipped.clear()
        if found and found.skipped:
            positions = np.array(found.skipped)
            if measurer().measure(positions if indices is None else indices[positions], on_failure):
                return None
        return found.stats if found else None

    stats = None
    if place is None or (settings := _settings(measured, extras)) is None:
        stats = measure()
    else:
        fingerprint = chosen.fingerprint()
        entry = Entry(place, hashlib.sha256(f"{settings} {fingerprint}".encode()).hexdigest())
        if not (stats := if_valid(entry.read())):
            with entry.alone():
                if not (stats := if_valid(entry.read())):
                    stats, failed = measure(), [sample.index for sample in skipped]
                    if chosen.fingerprint() == fingerprint:
                        entry.write(stats, failed if indices is None else indices.searchsorted(failed).tolist())
                    else:
                        _log.warning("The data changed while it was measured, so the statistics were not cached.")
    if skipped:
        _log.warning("Left %d of %d images out of the statistics. The first: %s", len(skipped), len(chosen), skipped[0])
    return stats


def draw_samples(total: int, samples: int | None, seed: int) -> NDArray[np.int64] | None:
    """Rising indices, or None for all. They are the same in every version of NumPy."""
    stream = draws.stream(arguments.seed(seed), 0, draws.SHUFFLE)
    if samples is None or whole_number("samples", samples, 1) >= total:
        return None
    return np.sort(draws.keys_of(stream, np.arange(total)).argpartition(samples)[:samples])


def measured_recipe(recipe: Recipe | None, data: Source) -> Recipe:
    """What gives the pixels that `Normalize` is given at evaluation. An array's own channels are the default."""
    if recipe is None:
        return Recipe(channels=CHANNEL_NAMES.get(data.image_shape[2] if data.image_shape else 3, "RGB"))
    steps = takewhile(lambda step: not isinstance(step, Normalize), recipe.steps)
    # The channels stay, since fill values are in their order.
    options: dict[str, Any] = recipe.options() | {"dtype": "float32", "layout": "CHW"}
    return Recipe(*steps, **options).for_eval()


def _opened(data: Any) -> Source:
    if isinstance(data, Loader):
        raise TypeError("data must be a source, got a Loader. Pass loader.data, and loader.recipe as the recipe")
    try:
        source = sources.open(data)
    except DataError as error:
        try:  # Labels play no part here, so unclear ones are no reason to stop.
            source = sources.open(data, labels=False)
        except DataError, TypeError, ValueError:
            raise error from None
    if not len(source):
        raise ValueError("The source has no samples, so there is nothing to measure")
    return source


def _settings(recipe: Recipe, extras: tuple[bool, bool]) -> str | None:
    """None for a recipe with the user's own code, where nothing tells whether that has changed."""
    try:
        return f"{METHOD} {extras} {to_json(recipe)}"
    except TypeError:
        return None
