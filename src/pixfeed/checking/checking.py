"""`check`."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.checking.report import Report
from pixfeed.decoding.headers import Header, header_of
from pixfeed.decoding.options import DecodeOptions
from pixfeed.decoding.pillow_files import read_file
from pixfeed.errors import DecodeError
from pixfeed.loader.cpus import checked_threads
from pixfeed.loader.sweep import Chunk, Walk, sweep
from pixfeed.recipe.passes import Pairs
from pixfeed.rendering.memory import address_of
from pixfeed.rendering.preparing import holds_floats, load_kernels
from pixfeed.rendering.recipe import Recipe
from pixfeed.rendering.request import Failure
from pixfeed.rendering.sinks import Rows
from pixfeed.rendering.workspace import Workspace
from pixfeed.sources import NO_LABEL, Source
from pixfeed.sources import open as open_source
from pixfeed.sources.containers.base import Container
from pixfeed.sources.contents import contents
from pixfeed.sources.detection.faults import faults_among
from pixfeed.sources.labels import are_class_numbers
from pixfeed.sources.owners import owner_of
from pixfeed.sources.stored import Pixels, parts_of
from pixfeed.sources.windows import Windows

FAST_FORMATS = ("JPEG", "PNG", "WebP", "BMP", "TIFF")
NARROW_SPAN = 1 << 14
_STORED_VALUES = DecodeOptions(value_range=(0, 65535))  # With a window, 16-bit colour is read in full.


def check(
    data: Any,
    *,
    value_range: tuple[float, float] | None = None,
    threads: int | None = None,
    progress: Callable[[int, int], object] | None = None,
    walk: Walk = sweep,
) -> Report:
    """Decode every sample of a source, or of anything that `pixfeed.open` takes. A broken one does not stop it.

    `value_range` is the recipe's, for files that cannot be decoded without one.
    `progress` is called with the number of samples done and their total. `walk` is for integrations.
    """
    threads = checked_threads(threads)
    source = open_source(data)
    source = source.images if isinstance(source, Windows) else source  # Or each would be decoded for every window.
    floats = len(source) > 0 and holds_floats(source)
    recipe = Recipe(dtype="float32" if floats else "uint8", value_range=value_range)
    load_kernels(recipe, source)
    report, work = Report(len(source), source.ignored), partial(_look, source, recipe)
    for fault in source.label_faults:
        report.boxes.add(*fault)
    for seen in walk(source, work, threads=threads, on_failure=report.broken.append, progress=progress):
        report.sizes.update(seen.sizes)
        report.formats.update(seen.formats)
        for fault in seen.boxes:
            report.boxes.add(*fault)
        for index, reason in seen.slow:
            report.slow.add(source.key(index), reason)
        for index, low, high in seen.narrow:
            report.narrow.add(source.key(index), f"values span {max(high - low, 1).bit_length()} bits")
            least, most = report.narrow_range or (low, high)
            report.narrow_range = min(least, low), max(most, high)
    _count_classes(source, report)
    return report


class _Sizes:
    """Keeps only the size of each image. All go to one place, which stays in the cache."""

    stream, is_transient = False, True

    def __init__(self, recipe: Recipe, workspace: Workspace) -> None:
        self._itemsize, self._workspace = np.dtype(recipe.dtype).itemsize, workspace
        self.sizes: dict[int, tuple[int, int]] = {}

    def reserve(self, rows: Rows, sizes: Pairs, channels: int) -> list[int]:
        self.sizes.update(zip(rows.tolist(), map(tuple, sizes.tolist()), strict=True))
        room = self._workspace.room("checked", int(sizes.prod(axis=1).max()) * channels * self._itemsize)
        return [address_of(room)] * len(rows)

    def filled(self, rows: Rows) -> None:
        pass


@dataclass(slots=True)
class _Seen:
    sizes: list[tuple[int, int]] = field(default_factory=list)
    formats: list[str] = field(default_factory=list)
    slow: list[tuple[int, str]] = field(default_factory=list)
    narrow: list[tuple[int, int, int]] = field(default_factory=list)
    boxes: list[tuple[str, str]] = field(default_factory=list)


def _look(source: Source, recipe: Recipe, chunk: Chunk) -> _Seen:
    sink, seen, indices = _Sizes(recipe, chunk.workspace), _Seen(), chunk.indices.tolist()
    request = chunk.render(recipe, sink, masks=True)
    others, slow = set(request.other_rows), set(request.slow_rows)
    if chunk.is_cancelled():
        return seen
    owners = {row: owner_of(source, index) for row, index in enumerate(indices) if row not in chunk.failures}
    summed = {row for row, (owner, own) in owners.items() if isinstance(owner, Container) and owner.has_checksum(own)}
    formats = dict.fromkeys(owners, "JPEG") | dict.fromkeys(_rows_of_pixels(chunk), "array")
    for row, content in contents(chunk.stored, len(indices), (others | summed) & owners.keys()):
        owner, own = owners[row]
        try:
            if isinstance(content, DecodeError):
                raise content
            if isinstance(content, bytes) and isinstance(owner, Container):
                owner.verify(own, content)
            if isinstance(content, bytes) and row in others:
                header = header_of(content)
                formats[row] = header.format
                if row in slow:
                    seen.slow.append((indices[row], _why_slow(header, recipe)))
                if header.is_deep and (extremes := _narrow_extremes(content)):
                    seen.narrow.append((indices[row], *extremes))
        except DecodeError as error:
            chunk.failures[row] = Failure(str(error))
    sound = [row for row in owners if row not in chunk.failures]
    seen.sizes, seen.formats = [sink.sizes[row] for row in sound], [formats[row] for row in sound]
    seen.boxes = list(faults_among(source, chunk.indices[sound]))
    return seen


def _rows_of_pixels(chunk: Chunk) -> list[int]:
    parts = parts_of(chunk.stored, len(chunk.indices))
    return [row for rows, part in parts if isinstance(part, Pixels) for row in rows.tolist()]


def _why_slow(header: Header, recipe: Recipe) -> str:
    if header.format not in FAST_FORMATS:
        return header.format
    return f"{header.format} under a value_range" if recipe.decoding.value_range else f"unusual or huge {header.format}"


def _narrow_extremes(data: bytes) -> tuple[int, int] | None:
    try:
        samples = read_file(data, _STORED_VALUES, False).samples
    except DecodeError:  # It decodes, but Pillow does not give its stored values.
        return None
    values: NDArray[Any] = samples.values
    if values.itemsize != 2 or samples.full_range:
        return None
    low, high = int(values.min()), int(values.max())
    return (low, high) if high - low < NARROW_SPAN else None


def _count_classes(source: Source, report: Report) -> None:
    if not are_class_numbers(source.labels):
        return
    sound = np.delete(np.arange(len(source), dtype=np.int64), [broken.index for broken in report.broken])
    labels = source.labels[sound]
    if (boxes := source.annotations(sound)) is not None:
        labels = np.append(boxes.labels, labels[boxes.counts == 0])
    numbers, counts = np.unique(labels, return_counts=True)
    found = dict(zip(numbers.tolist(), counts.tolist(), strict=True))
    report.unlabelled = found.pop(NO_LABEL, 0)
    named = {name: found.get(number, 0) for number, name in enumerate(source.classes)}
    report.classes = named or {str(number): count for number, count in found.items()}
