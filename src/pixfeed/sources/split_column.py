"""A table's column that says which rows are for training, and which are not."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.sources.labels import plain_name
from pixfeed.sources.names import is_split, split_kinds
from pixfeed.sources.splitting import choose_split
from pixfeed.sources.wording import some

_TITLE = re.compile(r"(data)?(split|set)(name)?|subset|partition|phase|usage")


@dataclass(frozen=True, slots=True)
class SplitColumn:
    title: str
    spellings: list[str]
    codes: NDArray[np.int32]  # each row's place in `spellings`


def tells_splits(title: str, cells: Iterable[str]) -> bool:
    """By its title, and by `train` or the like among its cells, unless it is called `split`."""
    bare = re.sub(r"[\W_]", "", title.casefold())
    return bool(_TITLE.fullmatch(bare)) and (bare == "split" or any(map(split_kinds, cells)))


def rows_of_split(column: SplitColumn | None, split: str | None, origin: object) -> NDArray[np.bool_] | None:
    """A mask, or None for all rows. Without a wish several splits are refused: a model would train on its test set."""
    if column is None:
        if split is not None:
            choose_split([], split, origin)  # It raises.
        return None
    names = {_meaning(spelling): plain_name(spelling) for spelling in column.spellings if spelling}
    # A name of no known kind counts as one more, as `holdout` beside `train` does.
    if split is None and len({frozenset(split_kinds(name)) for name in names.values()}) > 1:
        raise DataError(
            f"{origin} holds the splits of a data set ({some(sorted(names.values()))}, in the column "
            f'{column.title!r}). Choose one with split=, or pass split="all".'
        )
    if split is None or (split == "all" and split not in names):
        return None
    chosen = _meaning(split if _meaning(split) in names else choose_split(list(names.values()), split, origin))
    return np.array([_meaning(spelling) == chosen for spelling in column.spellings])[column.codes]


def _meaning(spelling: str) -> str:
    """The same for `val`, `Val` and `validation`, but not for `val1` and `val2`."""
    name = plain_name(spelling)
    return min(split_kinds(name), default=name) if name.isalpha() and is_split(name) else name
