"""A table's column that says which rows are for training, and which are not."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.sources.labels import plain_name
from pixfeed.sources.lists.cells import Cells
from pixfeed.sources.names import is_split, split_kinds
from pixfeed.sources.splitting import choose_split
from pixfeed.sources.wording import some


def rows_of_split(column: Cells | None, split: str | None, origin: object) -> NDArray[np.bool_] | None:
    """A mask, or None for all rows. Without a wish several splits are refused: a model would train on its test set."""
    if column is None:
        if split is not None:
            choose_split([], split, origin)  # It raises.
        return None
    spellings: dict[str, int] = {}
    codes = column.codes(spellings)
    names = {_meaning(spelling): plain_name(spelling) for spelling in spellings}
    if split is None and len(set().union(*map(split_kinds, names.values()))) > 1:
        raise DataError(
            f"{origin} holds the splits of a data set ({some(sorted(names.values()))}, in the column "
            f'{column.title!r}). Choose one with split=, or pass split="all".'
        )
    if split is None or (split == "all" and split not in names):
        return None
    chosen = _meaning(split if _meaning(split) in names else choose_split(list(names.values()), split, origin))
    return np.array([_meaning(spelling) == chosen for spelling in spellings])[codes]


def _meaning(spelling: str) -> str:
    """The same for `val`, `Val` and `validation`, but not for `val1` and `val2`."""
    name = plain_name(spelling)
    return min(split_kinds(name), default=name) if name.isalpha() and is_split(name) else name
