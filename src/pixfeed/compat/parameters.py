"""Checks the names of an older system's parameters."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches


def check_names(owner: str, given: Iterable[object], known: Collection[str]) -> None:
    """Raise a `TypeError` for the first name that `owner` does not know, and suggest the nearest one."""
    for name in given:
        if name not in known:
            nearest = get_close_matches(str(name)[:80].lower(), known, n=1)
            remedy = f"Did you mean {nearest[0]!r}?" if nearest else f"It takes {', '.join(sorted(known))}"
            raise TypeError(f"{owner} has no parameter {name!r:.80}. {remedy}")
