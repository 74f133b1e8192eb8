"""What TensorRT's and CUDA's documentation say that they do, without a GPU."""

import ctypes
import enum
import sys
from types import SimpleNamespace

import numpy as np

TABLE = b"TRT-100300-EntropyCalibration2\ninput: 3c010a14\n"


class IInt8Calibrator:
    def __init__(self):
        self.constructed = True

    @property
    def batch_size(self):  # read-only there too
        return self.get_batch_size()

    def get_batch(self, names):
        raise NotImplementedError


class Cuda:
    cudaError_t = enum.IntEnum("cudaError_t", {"cudaSuccess": 0, "cudaErrorMemoryAllocation": 2})
    cudaMemcpyKind = SimpleNamespace(cudaMemcpyHostToDevice=1)

    def __init__(self):
        self.memory, self.is_full = {}, False

    def cudaMalloc(self, size):
        if self.is_full:
            return self.cudaError_t(2), None
        block = np.zeros(size, np.uint8)
        self.memory[block.ctypes.data] = block
        return self.cudaError_t(0), block.ctypes.data

    def cudaMemcpy(self, target, source, size, kind):
        assert kind == 1 and size <= self.memory[target].size
        ctypes.memmove(target, source, size)
        return (self.cudaError_t(0),)

    def cudaFree(self, address):
        del self.memory[address]
        return (self.cudaError_t(0),)


class TensorRT:
    __version__ = "10.3.0"

    def __init__(self, monkeypatch):
        for name in ("IInt8EntropyCalibrator", "IInt8EntropyCalibrator2"):
            setattr(self, name, type(name, (IInt8Calibrator,), {}))
        self.cuda = Cuda()
        monkeypatch.setitem(sys.modules, "tensorrt", self)
        monkeypatch.setitem(sys.modules, "cuda.bindings.runtime", self.cuda)

    def build(self, calibrator, name="input", table=TABLE):
        """The batches that the builder drew, as flat float32: none if it was given a table."""
        assert isinstance(calibrator, IInt8Calibrator) and calibrator.constructed
        if calibrator.read_calibration_cache():
            return []
        batches = []
        while (addresses := calibrator.get_batch([name])) is not None:
            (address,) = addresses
            assert type(address) is int
            batches.append(self.cuda.memory[address].view(np.float32).copy())
        calibrator.write_calibration_cache(memoryview(table))
        return batches
