"""Batches of PyTorch tensors. Every array on a batch is converted, also within lists, tuples and dicts."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import wraps
from inspect import getmembers_static, isfunction
from typing import Any

import numpy as np

from pixfeed.extras import require
from pixfeed.loader.batch import Batch

torch = require("torch", extra="torch", purpose="Making tensors")
_FIELDS = [one.name for one in fields(Batch)]
_PUBLIC = [name for name in _FIELDS if not name.startswith("_")]


@dataclass(slots=True, eq=False)
class TorchBatch(Batch):
    """A `Batch` whose arrays are tensors, as are those that its methods and properties return."""

    _device: Any = field(default=None, init=False, repr=False)
    _arrays: Any = field(default=None, init=False, repr=False)  # the batch that those methods work on

    def __getattr__(self, name: str) -> Any:
        """Converts a field that `shared` has left out."""
        if name not in _FIELDS:
            return object.__getattribute__(self, name)
        value = getattr(self._arrays, name)
        setattr(self, name, value := mapped(value, torch.from_numpy) if name in _PUBLIC else value)
        return value


def mapped(value: Any, function: Callable[[Any], Any]) -> Any:
    """`value`, with `function` applied to each tensor or array of numbers in it."""
    kind = type(value)
    if kind is np.ndarray:
        return function(value) if value.dtype.kind in "biuf" else value
    if kind is list or kind is tuple:
        return kind([mapped(item, function) for item in value])
    if kind is dict:
        return {name: mapped(item, function) for name, item in value.items()}
    return function(value) if isinstance(value, torch.Tensor) else value


def converted(batch: Batch, function: Callable[[Any], Any], device: Any) -> TorchBatch:
    """A new batch. `function` makes a tensor on `device` of an array or a tensor."""
    new = TorchBatch.__new__(TorchBatch)
    for name in _FIELDS:
        value = getattr(batch, name)
        setattr(new, name, mapped(value, function) if name in _PUBLIC else value)
    new._device, new._arrays = device, batch._arrays if isinstance(batch, TorchBatch) else batch
    if device.type != "cpu":
        new._arrays = _without_pixels(new._arrays)
    return new


def shared(batch: Batch) -> TorchBatch:
    """The same memory as tensors. Each is made when it is asked for, since freeing one gives up the GIL."""
    new = TorchBatch.__new__(TorchBatch)
    new._device, new._arrays = None, batch
    return new


def moved(batch: Batch, device: Any, non_blocking: bool = False) -> TorchBatch:
    device = torch.device(device)
    return converted(batch, lambda value: torch.as_tensor(value).to(device, non_blocking=non_blocking), device)


def _without_pixels(batch: Batch) -> Batch:
    """Their shape is enough, and their memory has to go back to the pool."""
    bare = Batch.__new__(Batch)
    for name in _FIELDS:
        setattr(bare, name, getattr(batch, name))
    bare.images = mapped(batch.images, lambda images: np.broadcast_to(np.zeros((), images.dtype), images.shape))
    bare.masks = None
    return bare


def _as_array(value: Any) -> Any:
    return value if isinstance(value, np.ndarray) else value.detach().cpu().double().numpy()


def _on_arrays(method: Any) -> Any:
    @wraps(method)
    def on_tensors(self: TorchBatch, *arguments: Any, **options: Any) -> Any:
        result = method(self._arrays, *mapped(arguments, _as_array), **mapped(options, _as_array))
        return mapped(result, lambda array: torch.from_numpy(array).to(self._device or "cpu"))

    return on_tensors


for _name, _member in getmembers_static(Batch):
    if not _name.startswith("_") and _name != "to":
        if isinstance(_member, property):
            setattr(TorchBatch, _name, property(_on_arrays(_member.fget)))
        elif isfunction(_member):
            setattr(TorchBatch, _name, _on_arrays(_member))
