"""Takes a pass's batches to the device that the caller asked for."""

from collections.abc import Callable, Generator
from contextlib import closing
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from pixfeed.loader.batch import Batch, Step
from pixfeed.loader.tensors import converted, moved, shared, torch
from pixfeed.rendering.memory import aligned_bytes


def checked_device(given: Any) -> Any:
    """This leaves CUDA uninitialised, so that the process can still fork."""
    try:
        device = torch.device(given)
        if device.type != "cuda":
            torch.empty(0, device=device)
    except Exception as error:  # PyTorch raises a different kind for each backend.
        reason = str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
        raise ValueError(f"device={given!r} cannot be used: {reason}. Pass another, or leave it out") from None
    if device.type == "cuda" and (device.index or 0) >= (count := torch.cuda.device_count()):
        found = f"only cuda:0 to cuda:{count - 1}" if count else "no GPU"
        raise ValueError(f"device={given!r} cannot be used: PyTorch finds {found}. Pass another, or leave it out")
    return device


class Copy(Protocol):
    """A batch on its way. It keeps the memory that it reads from the pool for as long as it exists."""

    def finish(self) -> Batch:
        """Wait until it has arrived."""


class _CudaCopy:
    def __init__(self, batch: Batch, stream: Any) -> None:
        self._stream, self._sources, self._targets = stream, list[Any](), list[Any]()
        with torch.cuda.stream(stream):
            self._batch = converted(batch, self._send, stream.device)
            self._done = stream.record_event()

    def _send(self, array: NDArray[Any]) -> Any:
        self._sources.append(torch.from_numpy(array).pin_memory())  # The pool's memory is pinned already.
        self._targets.append(self._sources[-1].to(self._stream.device, non_blocking=True))
        return self._targets[-1]

    def finish(self) -> Batch:
        self._done.synchronize()
        user = torch.cuda.current_stream(self._stream.device)
        for tensor in self._targets:  # Or a later copy could be given its memory while the model still reads it.
            tensor.record_stream(user)
        return self._batch


class Delivery:
    """Makes tensors of a loader's batches, on `device` if there is one."""

    def __init__(self, device: Any) -> None:
        self.device = None if device is None else checked_device(device)
        self.is_cuda = self.device is not None and self.device.type == "cuda"
        self._streams: dict[int, Any] = {}  # kept, since PyTorch caches the GPU's memory by stream

    def __reduce__(self) -> tuple[Any, ...]:
        return Delivery, (self.device,)

    def allocate(self, size: int) -> NDArray[np.uint8]:
        """For a GPU, memory that it reads by itself, so that the threads render straight into that."""
        if not self.is_cuda:
            return aligned_bytes(size)
        with torch.cuda.device(self.device):
            memory = torch.empty(size, dtype=torch.uint8, device="cpu", pin_memory=True)
        array: NDArray[np.uint8] = memory.numpy()
        return array

    def __call__(self, steps: Generator[Step]) -> Generator[Step]:
        if not self.is_cuda:
            return self._at_once(steps)
        device: Any = self.device
        index = torch.cuda.current_device() if device.index is None else device.index
        if index not in self._streams:
            self._streams[index] = torch.cuda.Stream(index)
        return one_ahead(steps, lambda batch: _CudaCopy(batch, self._streams[index]))

    def _at_once(self, steps: Generator[Step]) -> Generator[Step]:
        is_here = self.device is None or self.device.type == "cpu"
        with closing(steps):
            for batches, position in steps:
                batches.append(shared(batches.pop()) if is_here else moved(batches.pop(), self.device))
                yield batches, position


def one_ahead(steps: Generator[Step], begin: Callable[[Batch], Copy]) -> Generator[Step]:
    """Each batch is copied while the loop works on the one before. An error still comes when its batch is due."""
    copies: list[tuple[Copy, int]] = []
    try:
        try:
            for batches, position in steps:
                copies.append((begin(batches.pop()), position))
                if len(copies) > 1:
                    yield _arrived(copies)
        except Exception:
            if copies:
                yield _arrived(copies)
            raise
        if copies:
            yield _arrived(copies)
    finally:
        while copies:
            _arrived(copies)
        steps.close()


def _arrived(copies: list[tuple[Copy, int]]) -> Step:
    return [copies[0][0].finish()], copies.pop(0)[1]
