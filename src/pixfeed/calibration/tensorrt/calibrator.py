"""The object that TensorRT's builder calls back."""

import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from pixfeed.calibration.tensorrt.cache import Batches, TableCache
from pixfeed.calibration.tensorrt.device import DeviceBuffer

Upload = Callable[[NDArray[Any]], int]
"""Copies a batch to the GPU and gives its address, which must hold until the next call."""


class Calibrator:
    """Where TensorRT is installed, each instance is also one of its class `INTERFACE`.

    TensorRT logs an exception from a callback and goes on. So whatever can fail is tried here first, and a table from
    a run that failed all the same is not kept.
    """

    INTERFACE: ClassVar[str] = "IInt8EntropyCalibrator2"

    def __new__(cls, *_: Any, **__: Any) -> Self:
        try:
            tensorrt = importlib.import_module("tensorrt")
        except ModuleNotFoundError as error:
            if error.name != "tensorrt":
                raise
            return super().__new__(cls)
        if (base := getattr(tensorrt, cls.INTERFACE, None)) is None:
            raise ImportError(
                f"TensorRT {tensorrt.__version__} has no calibrator. "
                "Give it a model from pixfeed quantize --target tensorrt"
            )
        instance: Self = base.__new__(type(cls.__name__, (cls, base), {}))
        return instance

    def __init__(
        self,
        batches: Batches,
        batch_size: int,
        input_name: str,
        cache: TableCache | None = None,
        upload: Upload | None = None,
        read_cache: bool = True,
    ) -> None:
        super().__init__()  # TensorRT's, where it is there
        self._batches, self._batch_size, self._input_name = batches, batch_size, input_name
        self._cache, self._reads, self._upload = cache, read_cache, upload
        self._stream: Iterator[NDArray[Any]] | None = None
        self._failure: BaseException | None = None
        if self.read_calibration_cache() is not None:
            return
        if cache:
            _ = cache.inputs
        else:
            for _ in batches():
                pass
        if hasattr(super(), "get_batch"):
            self._upload = upload or DeviceBuffer()

    def get_batch_size(self) -> int:
        return self._batch_size

    def get_batch(self, names: Sequence[str]) -> list[int] | None:
        """The next batch's address on the GPU, or None after the last."""
        try:
            if list(names) != [self._input_name]:
                raise ValueError(
                    f"The network's inputs are {list(names)}, and the calibrator feeds only {self._input_name!r}. "
                    "Correct input_name"
                )
            self._stream = self._stream or iter(self._batches())
            if (images := next(self._stream, None)) is None:
                return None
            self._upload = self._upload or DeviceBuffer()
            self._held = np.ascontiguousarray(images)  # in case the upload is asynchronous
            return [int(self._upload(self._held))]
        except BaseException as error:
            self._failure = error
            raise

    def read_calibration_cache(self) -> bytes | None:
        # TensorRT keeps only a pointer into it.
        self._table = self._cache.read() if self._cache and self._reads else None
        return self._table

    def write_calibration_cache(self, cache: bytes | memoryview) -> None:
        if self._failure is not None:
            raise RuntimeError("Calibration failed part of the way, so its table is not kept") from self._failure
        self._stream = None  # A later build starts from the first batch.
        if self._cache:
            self._cache.write(bytes(cache))
