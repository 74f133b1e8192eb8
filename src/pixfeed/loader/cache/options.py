"""What a user asks of a loader's cache."""

import os
from dataclasses import KW_ONLY, dataclass
from typing import Any

from pixfeed.recipe.arguments import flag, whole_number
from pixfeed.sources import Source
from pixfeed.sources.datasets import EncodedItems
from pixfeed.sources.paths import absolute

MEMORY = "memory"


@dataclass(frozen=True, slots=True)
class Cache:
    """Where a loader keeps samples, `"memory"` or a folder, and in what form.

    `budget` is in bytes, by default half of what is free there. With `shrink`, an image whose shorter side is longer
    is resized to it before the recipe sees it. `encoded=True` keeps the files' bytes in place of their pixels.
    """

    place: str | os.PathLike[str] = MEMORY
    _: KW_ONLY
    budget: int | None = None
    shrink: int | None = None
    encoded: bool = False

    def __post_init__(self) -> None:
        place = self.place
        if not isinstance(place, str | os.PathLike) or place == "":
            raise TypeError(f'cache must be "memory", a folder or a pf.Cache, got {place!r:.80}')
        if isinstance(place, str) and place != MEMORY and place.lower() in (MEMORY, "ram", "disk"):
            raise ValueError(f'cache must be "memory" or a folder, got {place!r}. For that folder, write "./{place}"')
        if "://" in os.fspath(place):
            raise ValueError("A cache's folder must be on this machine, got a URL")
        budget = int(self.budget) if isinstance(self.budget, float) and self.budget.is_integer() else self.budget
        object.__setattr__(self, "place", place if place == MEMORY else absolute(place))
        object.__setattr__(self, "budget", None if budget is None else whole_number("budget", budget, 1))
        object.__setattr__(self, "shrink", None if self.shrink is None else whole_number("shrink", self.shrink, 1))
        object.__setattr__(self, "encoded", flag("encoded", self.encoded))
        if self.encoded and self.shrink:
            raise ValueError("An encoded cache keeps the files as they are. Leave out shrink or encoded")


def checked_cache(given: Any, data: Source) -> Cache | None:
    if given is None:
        return None
    cache = given if isinstance(given, Cache) else Cache(given)
    if os.name != "posix":  # Windows can neither delete a file that is open nor map beyond its end.
        raise OSError("A loader's cache works on Linux and macOS, but not on Windows. Leave out cache, or use WSL")
    if data.image_shape:
        raise ValueError("The source holds pixels already, so there is nothing to cache. Leave out cache")
    if cache.encoded and isinstance(data, EncodedItems):
        raise ValueError(
            f"Only reading an item of {data.origin} shows whether it has changed, so keeping its bytes saves nothing. "
            "Leave out encoded=True, or let it return paths"
        )
    return cache
