"""Many paths in little memory."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pixfeed.sources.stored import FileRanges


def absolute(path: str | os.PathLike[str]) -> Path:
    """The path as seen from any working folder. Links keep their names, except before a `..`."""
    parts = Path(os.path.expanduser(path)).absolute().parts
    if ".." not in parts:
        return Path(*parts)
    after = len(parts) - parts[::-1].index("..")
    return Path(*parts[:after]).resolve().joinpath(*parts[after:])


@dataclass(frozen=True, slots=True)
class PathTable:
    """Paths in one buffer, so that no reference count is written when forked workers read them."""

    root: bytes  # what comes before every relative path, with its closing slash
    text: bytes  # the paths in the file system's encoding, each ended by a zero byte
    bounds: NDArray[np.int64]  # where each starts, and where the last ends

    @classmethod
    def from_text(cls, root: str | os.PathLike[str], text: bytes) -> PathTable:
        octets, step = np.frombuffer(text, np.uint8), 1 << 20  # in steps, to need no mask as large as the text
        ends = [np.flatnonzero(octets[start : start + step] == 0) + start + 1 for start in range(0, len(text), step)]
        return cls(os.fsencode(os.path.join(root, "")), text, np.concatenate([[0], *ends]))

    @classmethod
    def from_names(cls, root: str | os.PathLike[str], names: list[str]) -> PathTable:
        table = cls.from_text(root, os.fsencode("\0".join([*names, ""])))
        if len(table) != len(names):
            raise ValueError(f"A path cannot hold a zero byte: {next(name for name in names if chr(0) in name)!r}")
        return table

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def __getitem__(self, index: int) -> str:
        index = range(len(self))[index]
        return os.fsdecode(os.path.join(self.root, self.text[self.bounds[index] : self.bounds[index + 1] - 1]))

    def ranges(self, indices: NDArray[np.int64]) -> FileRanges:
        """These files, whole."""
        starts, ends = self.bounds[:-1][indices], self.bounds[1:][indices]
        root, text, slash = self.root, self.text, ord("/")
        bounds = zip(starts.tolist(), ends.tolist(), strict=True)
        if os.name == "posix":  # This is `join`, without a call for each path.
            paths = [text[start:end] if text[start] == slash else root + text[start:end] for start, end in bounds]
        else:
            paths = [os.path.join(root, text[start:end]) for start, end in bounds]
        lengths = np.fromiter(map(len, paths), np.int64, len(paths))
        return FileRanges(np.frombuffer(bytearray().join(paths), np.uint8), np.cumsum(lengths) - lengths)
