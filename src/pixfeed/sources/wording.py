"""Phrases that messages share."""

from collections.abc import Collection
from itertools import islice


def counted(count: int, singular: str, plural: str | None = None) -> str:
    return f"{count:,} {singular if count == 1 else plural or singular + 's'}"


def some(names: Collection[object], most: int = 5) -> str:
    """The first few names, quoted."""
    shown = ", ".join(f"{name!r:.100}" for name in islice(names, most))
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
