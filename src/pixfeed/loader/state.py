"""A loader's place as plain values, tied to its data and its order."""

import base64
import hashlib
import zlib
from collections.abc import Mapping
from typing import Annotated, Any

import msgspec
import numpy as np

from pixfeed.errors import DataError
from pixfeed.loader.schedule import Place, Schedule
from pixfeed.sources import Source
from pixfeed.sources.contents import contents
from pixfeed.sources.files import spread

FORMAT, VERSION = "pixfeed loader state", 1
NAMES_COMPARED, IMAGES_COMPARED = 4096, 15
Count = Annotated[int, msgspec.Meta(ge=0)]


class Identity(msgspec.Struct, frozen=True):
    """Tells data sets apart. Unlike `Source.fingerprint`, it stays the same when the files are copied elsewhere."""

    samples: int
    listing: str  # a hash of the labels, and of the names of a spread of samples
    images: list[int]  # checksums of a few, unless they would have to be downloaded

    @classmethod
    def of(cls, data: Source) -> Identity:
        boxes = data.annotations(np.arange(len(data), dtype=np.int64)) if data.has_boxes else None
        listing = hashlib.sha256(np.asarray(data.labels if boxes is None else boxes.labels, "<f8").tobytes())
        names = (data.key(i).replace("\\", "/").rpartition("/")[2] for i in spread(len(data), NAMES_COMPARED))
        listing.update("\0".join(names).encode(errors="backslashreplace"))
        chosen = np.array([] if data.lookahead else spread(len(data), IMAGES_COMPARED), np.int64)
        found = (content for one in chosen[:, None] for _, content in contents(data.locate(one), 1))
        images = [zlib.crc32(b"" if isinstance(content, Exception) else content) for content in found]
        return cls(len(data), listing.hexdigest()[:32], images)

    def difference(self, saved: Identity) -> str | None:
        if saved.samples != self.samples:
            return f"it had {saved.samples:,} samples, and this has {self.samples:,}"
        if saved.listing != self.listing:
            return "its labels, names or order were different"
        # Mending the file that stopped a run must not keep it from resuming.
        changed = [ours != theirs for ours, theirs in zip(self.images, saved.images, strict=False)]
        return "its images were different" if 2 * sum(changed) > len(changed) else None


class _State(msgspec.Struct):
    epoch: Count
    position: Count
    follows_end: bool
    rank: Count
    world_size: Annotated[int, msgspec.Meta(ge=1)]
    seed: Count
    order: str
    sampler: str  # in mid-epoch, its indices in base64, since few samplers would give the same ones again
    data: Identity


def saved(schedule: Schedule, data: Identity) -> dict[str, Any]:
    place = schedule.place()
    given = "" if place.given is None else base64.b64encode(place.given.astype(_index_type(data)).tobytes()).decode()
    at = (place.epoch, place.position, place.follows_end, place.rank, place.world_size)
    state = _State(*at, schedule.base.seed, _described(schedule), given, data)
    return {"format": FORMAT, "version": VERSION, **msgspec.to_builtins(state)}


def restored(values: Any, schedule: Schedule, data: Identity) -> Place:
    if not isinstance(values, Mapping) or values.get("format") != FORMAT:
        raise DataError(f"{values!r:.60} is not a loader's state. Pass what Loader.state_dict returned.")
    if (version := values.get("version")) != VERSION:
        remedy = "Upgrade pixfeed" if isinstance(version, int) and version > VERSION else "It is damaged"
        raise DataError(f"The state has version {version!r:.40}, and this pixfeed reads version {VERSION}. {remedy}.")
    try:
        state = msgspec.convert(dict(values), _State)
        given = np.frombuffer(base64.b64decode(state.sampler, validate=True), _index_type(state.data)).astype(np.int64)
        if ((given < 0) | (given >= state.data.samples)).any():
            raise ValueError("its sampler's indices are out of range")
    except (msgspec.ValidationError, ValueError) as error:
        raise DataError(f"The loader's state is damaged: {error}. Use another checkpoint.") from None
    otherwise = f"or call set_epoch({state.epoch + bool(state.position)}) in place of loading it"
    if difference := data.difference(state.data):
        raise DataError(f"The state was saved for other data: {difference}. Open the same data, {otherwise}.")
    if state.seed != schedule.base.seed:
        raise ValueError(
            f"The state was saved with seed={state.seed}, not {schedule.base.seed}. Pass that, {otherwise}"
        )
    if state.position and state.order != (order := _described(schedule)):
        raise ValueError(
            f"The state was saved in mid-epoch with {state.order}, and this loader has {order}. "
            f"Use the same, {otherwise}"
        )
    at = (state.epoch, state.position, state.follows_end, state.rank, state.world_size)
    return Place(*at, given if len(given) else None)


def _index_type(data: Identity) -> str:
    return "<u4" if data.samples <= 2**32 else "<i8"


def _described(schedule: Schedule) -> str:
    """Whatever decides an epoch's order, besides the seed and the data. It is stored, so its wording is fixed."""
    order = schedule.base
    if schedule.sampler is not None:
        return "a sampler"
    kind = f"shuffle={order.shuffle}"
    if order.weights is not None:
        kind = f"weights {zlib.crc32(order.weights.astype('<f8').tobytes()):08x} for {order.samples} samples an epoch"
    return kind + (f" and a shuffle_memory of {order.blocks.window} blocks" if order.blocks else "")
