"""What the iterators hand out, with as much of MXNet's classes as a loop over them uses."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np


class NDArray(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array with the methods by which a script takes its values out of MXNet."""

    def asnumpy(self) -> np.ndarray[Any, np.dtype[Any]]:
        """The same memory as a plain array. The iterator never touches it again."""
        return self.view(np.ndarray)

    def asscalar(self) -> Any:
        return self.asnumpy().reshape(())[()]

    def wait_to_read(self) -> None:
        """It is complete when it is handed out."""

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self.asnumpy()[index]).view(NDArray)  # One value too has `asscalar`.


class _Named(NamedTuple):
    name: str
    shape: tuple[int, ...]


class DataDesc(_Named):
    """Unpacks to `(name, shape)`."""

    dtype: Any
    layout: str

    def __new__(cls, name: str, shape: tuple[int, ...], dtype: Any = np.float32, layout: str = "NCHW") -> Self:
        described = super().__new__(cls, name, shape)
        described.dtype, described.layout = dtype, layout
        return described


@dataclass(eq=False)
class DataBatch:
    """`pad` counts the fillers at the end, and `index` has the records' ids."""

    data: list[NDArray]
    label: list[NDArray]
    pad: int
    index: np.ndarray[Any, np.dtype[np.uint64]]
    bucket_key: Any = None
    provide_data: list[DataDesc] | None = None
    provide_label: list[DataDesc] | None = None
