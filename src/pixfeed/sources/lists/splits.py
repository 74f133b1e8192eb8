"""A table's column that says which rows are for training, and which are not."""

import numpy as np
from numpy.typing import NDArray

from pixfeed.errors import DataError
from pixfeed.sources.lists.cells import Cells
from pixfeed.sources.names import split_kinds
from pixfeed.sources.splitting import choose_split
from pixfeed.sources.wording import some


def rows_of_split(column: Cells | None, split: str | None, origin: object) -> NDArray[np.bool_] | None:
    """A mask, or None for all rows. Without a wish several splits are refused: a model would train on its test set."""
    known: dict[str, int] = {}
    codes = column.codes(known) if column else None
    if split is None:
        if column and len(set().union(*map(split_kinds, known))) > 1:
            raise DataError(
                f"{origin} holds the splits of a data set ({some(sorted(known))}, in the column {column.title!r}). "
                'Choose one with split=, or pass split="all".'
            )
        return None
    if split == "all" and column and split not in known:
        return None
    chosen = known[choose_split(known, split, origin)]
    return np.equal(codes, chosen) if codes is not None else None
