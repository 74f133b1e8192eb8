"""Helpers for traced functions that work on a run of values of any length."""

import numpy as np

from pixfeed.kernels.augmenting.operations import LANES
from pixfeed.kernels.simd import Pointer, Value, constant


def floats(values: Pointer, at: Value | int) -> Value:
    loaded = values.load(at, LANES)
    return loaded if loaded.dtype.kind == "f" else loaded.to(np.int32).to(np.float32)


def first(count: Value) -> Value:
    """True in the first `count` lanes."""
    return constant(list(range(LANES)), np.int32) < count.at_most(LANES)


def put(out: Pointer, at: Value, count: Value, value: Value) -> None:
    """Store at most `count` lanes. Floats that become levels are rounded down and saturated."""
    if value.dtype.kind == "f" and out.dtype.kind != "f":
        value = value.clamp(0, 255).to(np.int32)
    out.store(at, first(count).where(value.to(out.dtype), out.load(at, LANES)))


def put_rounded(out: Pointer, at: Value, count: Value, value: Value) -> None:
    put(out, at, count, value if out.dtype.kind == "f" else value + 0.5)
