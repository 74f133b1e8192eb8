"""A batch in GPU memory, through NVIDIA's CUDA bindings."""

import importlib
import weakref
from typing import Any

from numpy.typing import NDArray


class DeviceBuffer:
    """Call it with a contiguous array to get the address of a copy, which holds until the next call."""

    def __init__(self) -> None:
        try:
            self._cuda = importlib.import_module("cuda.bindings.runtime")
        except ModuleNotFoundError:
            raise ImportError("Calibrating in TensorRT needs CUDA's bindings: pip install cuda-bindings") from None
        self._address = self._size = 0
        self._free: Any = lambda: None

    def __call__(self, images: NDArray[Any]) -> int:
        if images.nbytes > self._size:
            self._free()
            self._size = 0
            (self._address,) = self._call("cudaMalloc", images.nbytes)
            self._size, self._free = images.nbytes, weakref.finalize(self, self._cuda.cudaFree, self._address)
        upwards = self._cuda.cudaMemcpyKind.cudaMemcpyHostToDevice
        self._call("cudaMemcpy", self._address, images.ctypes.data, images.nbytes, upwards)
        return int(self._address)

    def _call(self, name: str, *arguments: Any) -> list[Any]:
        status, *results = getattr(self._cuda, name)(*arguments)
        if status != self._cuda.cudaError_t.cudaSuccess:
            raise OSError(f"{name} failed with {status.name}. Check that a GPU and its driver are there")
        return list(results)
