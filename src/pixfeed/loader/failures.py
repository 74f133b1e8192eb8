"""What becomes of a sample that has no result: an error that names it, or an entry in a list."""

from collections.abc import Callable
from typing import TYPE_CHECKING

from pixfeed.errors import DataError, DecodeError
from pixfeed.formats.spelling import why_missing
from pixfeed.loader.batch import Skipped
from pixfeed.sources import Source

if TYPE_CHECKING:
    from pixfeed.rendering.request import Failure

OnFailure = Callable[[Skipped], object] | None
"""Takes each sample that is left out. With None, the first one raises."""


def report(data: Source, index: int, failure: Failure, on_failure: OnFailure) -> None:
    key = data.key(index)
    name = f"Sample {index} ({key})"
    failure.raise_own_error(name)
    if on_failure:
        on_failure(Skipped(index, key, failure.reason))
    elif failure.is_unreadable:
        why = why_missing(key.partition(", window [")[0]) if failure.reason == "does not exist" else ""
        raise DecodeError(f'{name} {failure.reason}. Replace the file, or pass on_error="skip".{why}')
    else:
        raise DataError(f"{name} {failure.reason}.")


def nothing_left(first: Skipped) -> DataError:
    return DataError(f"Every sample was skipped. The first: {first}.")
