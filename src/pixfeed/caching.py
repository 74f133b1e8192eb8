"""Where pixfeed keeps what it can compute again."""

import os
from pathlib import Path


def cache_folder(kind: str) -> Path:
    """The folder for one kind of entry, under `PIXFEED_CACHE_DIR` or the user's cache folder. It may not exist yet."""
    from platformdirs import user_cache_path

    return Path(os.environ.get("PIXFEED_CACHE_DIR") or user_cache_path("pixfeed", appauthor=False)).expanduser() / kind
