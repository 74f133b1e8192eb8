"""Imports of optional dependencies."""

import importlib
from types import ModuleType


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say in one line which extra brings it. `purpose` reads like "Reading HEIC"."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != module.partition(".")[0]:
            raise
        raise ImportError(f'{purpose} needs the {extra} extra: pip install "pixfeed[{extra}]"') from None
