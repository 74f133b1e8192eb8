"""Imports of optional dependencies."""

import importlib
import sys
from types import ModuleType

_ONLY_FOR_3_14 = {"onnx": "ONNX Runtime", "ray": "Ray"}  # extras, and the library that has no later wheels


def require(module: str, *, extra: str, purpose: str) -> ModuleType:
    """Import `module`, or say in one line which extra brings it. `purpose` reads like "Reading HEIC"."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] != module.partition(".")[0]:
            raise
    remedy = f'pip install "pixfeed[{extra}]"'
    if extra in _ONLY_FOR_3_14 and (python := sys.version_info[:2]) > (3, 14):
        lack = f"{_ONLY_FOR_3_14[extra]} has no wheels for Python {python[0]}.{python[1]}"
        raise ImportError(f"{purpose} needs the {extra} extra, and {lack}. Install it with Python 3.14: {remedy}")
    raise ImportError(f"{purpose} needs the {extra} extra: {remedy}")
