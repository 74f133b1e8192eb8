"""Finds the records of a `.rec` file, by its `.idx` or without one, and checks each against its neighbours."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DecodeError
from pixfeed.formats import recordio
from pixfeed.formats.recordio import FIRST, FRAME, HEAD, HEADER, LENGTH_BITS, MAGIC, MAX_PAYLOAD, WHOLE
from pixfeed.sources.containers.base import DAMAGED, PLAIN, WRAPPED
from pixfeed.sources.containers.index_cache import Index
from pixfeed.sources.storage import Files, Numbers

_RECORDS_AT_ONCE = 1 << 18
_SMALLEST_IMAGE = 8  # bytes
_EXACT_FLOATS = 1 << 24


@dataclass(slots=True)
class _Records:
    """In the order of the file."""

    keys: NDArray[Any]
    starts: Numbers
    spans: NDArray[np.int32]  # with frames and padding
    image_lengths: NDArray[np.int32]
    label_counts: NDArray[np.int32]  # 0 for a scalar
    scalars: NDArray[np.float32]
    ids: NDArray[np.uint64]
    forms: NDArray[np.uint8]
    faults: dict[int, str] = field(default_factory=dict)
    split_labels: dict[int, NDArray[np.float32]] = field(default_factory=dict)

    def fail(self, rows: Any, why: str) -> None:
        """`why` may mention `{start}`."""
        for row in np.atleast_1d(rows).tolist():
            self.faults.setdefault(row, why.replace("{start}", f"{self.starts[row]:,}"))
        self.forms[rows] = DAMAGED


def index_records(files: Files, file: int, listing: Files | None) -> Index:
    """The samples' ranges, keys, ids and labels."""
    remedy = (
        f". If the index {listing.names[0]} is wrong, delete it: the records can be read without" if listing else ""
    )
    records = _read(files, file, *_places(files, file, listing), remedy)
    if listing and len(unlisted := _unlisted(records, files.sizes[file])):
        keys, starts = np.append(records.keys, np.full(len(unlisted), -1)), np.append(records.starts, unlisted)
        order = np.argsort(starts, kind="stable")
        records = _read(files, file, keys[order], starts[order], remedy)
        for row in np.flatnonzero(order >= len(order) - len(unlisted)).tolist():
            records.faults.pop(row, None)
            records.fail(row, f"starts a stretch at byte {{start}} that the index leaves out{remedy}")
    values, counts = _labels(files, file, records)
    values[np.isnan(values)] = np.nan  # Damage can make a signalling NaN, at which NumPy warns.
    kept: Any = slice(None)
    if (faces := _faces(records, values, counts, has_keys=listing is not None)) is not None:
        kept, has_label = faces, counts[faces] > 0
        values, counts = values[(np.cumsum(counts) - counts)[faces][has_label]], has_label.astype(np.int32)
        places = np.cumsum(faces) - 1
        records.faults = {int(places[row]): why for row, why in records.faults.items() if faces[row]}
    is_plain = records.forms == PLAIN
    records.starts[is_plain] += HEAD.itemsize
    records.starts += 4 * records.label_counts * is_plain
    records.starts.clip(0, files.sizes[file], out=records.starts)
    lengths = np.where(is_plain, records.image_lengths, records.spans * (records.forms == WRAPPED))
    arrays = {"offsets": records.starts, "lengths": lengths, "forms": records.forms, "keys": records.keys}
    arrays = {name: column[kept] for name, column in (arrays | {"ids": _narrow(records.ids)}).items()}
    return arrays | {"values": values, "counts": _narrow(counts)}, {"faults": list(records.faults.items())}


def _narrow(numbers: NDArray[Any]) -> NDArray[Any]:
    return numbers.astype(np.min_scalar_type(numbers.max(initial=0))) if numbers.min(initial=0) >= 0 else numbers.copy()


def _places(files: Files, file: int, listing: Files | None) -> tuple[NDArray[Any], Numbers]:
    """The keys and offsets. Without an index, a record's key is its position."""
    if listing is None:
        with files.open(file) as stream:
            starts = recordio.scan(stream, files.sizes[file])
        return _narrow(np.arange(len(starts))), starts
    rows = recordio.read_index(listing.open(0), listing.names[0])
    if (rows[1:, 1] < rows[:-1, 1]).any():
        rows = rows[np.argsort(rows[:, 1], kind="stable")]
    return _narrow(rows[:, 0]), rows[:, 1].copy()


def _read(files: Files, file: int, keys: NDArray[Any], starts: Numbers, remedy: str) -> _Records:
    types = np.int32, np.int32, np.int32, np.float32, np.uint64, np.uint8
    records, size = _Records(keys, starts, *(np.zeros(len(starts), dtype) for dtype in types)), files.sizes[file]  # type: ignore[arg-type]
    records.fail(np.flatnonzero(starts[1:] == starts[:-1]) + 1, f"is listed twice, at byte {{start}}{remedy}")
    for first in range(0, len(starts), _RECORDS_AT_ONCE):
        rows = slice(first, first + _RECORDS_AT_ONCE)
        places = starts[rows].clip(0, size)
        heads = files.gather(file, places, HEAD.itemsize).view(HEAD)[:, 0]
        kinds, lengths = heads["word"] >> LENGTH_BITS, (heads["word"] & MAX_PAYLOAD).astype(np.int64)
        image_lengths = lengths - HEADER.itemsize - 4 * heads["label_count"].astype(np.int64)
        records.spans[rows], records.image_lengths[rows] = FRAME.size + recordio.padded(lengths), image_lengths
        records.label_counts[rows], records.scalars[rows] = heads["label_count"], heads["label"]
        records.ids[rows] = heads["id"]
        cut = f"is cut short: the file ends after {size:,} bytes, and the record starts at {{start}}"
        for broken, why in (
            (places > size - FRAME.size, cut + remedy),
            (
                (heads["magic"] != MAGIC) | (kinds > FIRST) | (starts[rows] < 0),
                f"is damaged: no record starts at byte {{start}}{remedy}",
            ),
            (places + FRAME.size + lengths > size, cut),
            (
                (kinds == WHOLE) & (image_lengths < 0),
                "is damaged or no image record: it is shorter than its header and labels",
            ),
        ):
            records.fail(first + np.flatnonzero(broken), why)
        records.forms[rows][(kinds == FIRST) & (records.forms[rows] == PLAIN)] = WRAPPED
    _read_split(files, file, records)
    sound = np.flatnonzero(records.forms != DAMAGED) if records.faults else slice(None)
    overlaps = np.flatnonzero(np.diff(starts[sound]) < records.spans[sound][:-1])
    why = "is damaged: from byte {start} its length reaches into the next record"
    records.fail(overlaps if isinstance(sound, slice) else sound[overlaps], why)
    return records


def _read_split(files: Files, file: int, records: _Records) -> None:
    for row in np.flatnonzero(records.forms == WRAPPED).tolist():
        start = int(records.starts[row])
        with files.open(file) as stream:
            stream.seek(start)
            try:
                header, labels, image = recordio.unpack_image(recordio.read_record(stream))
            except DecodeError as error:
                records.fail(row, str(error))
                continue
            if stream.tell() - start > 2 * MAX_PAYLOAD:
                records.fail(row, "is damaged: it is longer than a record can be")
                continue
            records.spans[row], records.image_lengths[row] = stream.tell() - start, len(image)
        records.ids[row], records.label_counts[row] = header["id"], header["label_count"]
        records.split_labels[row] = labels


def _unlisted(records: _Records, size: int) -> Numbers:
    """Where stretches start that no entry of the index accounts for, not even a wrong one."""
    ends = records.starts + records.spans
    is_gap = (ends < np.append(records.starts[1:], size)[: len(ends)]) & (ends < size) & (records.forms != DAMAGED)
    gaps = np.concatenate([np.zeros(0 if len(ends) and records.starts[0] <= 0 else 1, np.int64), ends[is_gap]])
    return gaps if len(gaps) > len(records.faults) else gaps[:0]


def _labels(files: Files, file: int, records: _Records) -> tuple[NDArray[np.float32], NDArray[np.int32]]:
    """All labels one after another, and how many each record has. A damaged one has none."""
    counts = np.maximum(records.label_counts, 1) * (records.forms != DAMAGED)
    if not records.forms.any() and not records.label_counts.any():
        return records.scalars, counts
    firsts, values = np.cumsum(counts) - counts, np.empty(counts.sum(), np.float32)
    is_plain = records.forms == PLAIN
    for count in np.unique(records.label_counts[is_plain]).tolist():
        chosen = np.flatnonzero(is_plain & (records.label_counts == count))
        for rows in np.array_split(chosen, -(-len(chosen) * (count + 1) // _RECORDS_AT_ONCE)):
            if count:
                found = files.gather(file, records.starts[rows] + HEAD.itemsize, 4 * count).view("<f4")
                values[firsts[rows, None] + np.arange(count)] = found
            else:
                values[firsts[rows]] = records.scalars[rows]
    for row, labels in records.split_labels.items():
        values[firsts[row] : firsts[row] + counts[row]] = labels[: counts[row]]
    return values, counts


def _faces(
    records: _Records, values: NDArray[np.float32], counts: NDArray[np.int32], has_keys: bool
) -> NDArray[np.bool_] | None:
    """Which records are samples, if this is an InsightFace set: its record 0 has a label vector and no image."""
    is_bare: NDArray[np.bool_] = (records.image_lengths < _SMALLEST_IMAGE) & (records.forms != DAMAGED)
    keys = records.keys if has_keys else records.ids
    headers = np.flatnonzero(is_bare & (keys == 0) & (records.label_counts > 0))
    if not len(headers):
        return None
    end = float(values[counts[: headers[0]].sum()])  # the first key of an identity
    if not has_keys or not 1 <= end < _EXACT_FLOATS:  # Glint360K has more images than a float32 can count.
        return ~is_bare
    return np.asarray(((keys >= 1) & (keys < end)) | (keys < 0) | (~is_bare & (records.forms != DAMAGED)))
