"""Where pixfeed keeps what it can compute again."""

import os
from pathlib import Path


def cache_folder(kind: str) -> Path | None:
    """The folder for one kind of entry, under `PIXFEED_CACHE_DIR` or the user's cache folder. It may not exist yet.

    None if the user has no home, as in a container that runs under a bare number.
    """
    from platformdirs import user_cache_path

    try:
        folder = os.environ.get("PIXFEED_CACHE_DIR") or user_cache_path("pixfeed", appauthor=False)
        return Path(folder).expanduser() / kind
    except RuntimeError:
        return None
