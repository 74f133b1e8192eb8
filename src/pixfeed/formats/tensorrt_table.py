"""TensorRT's calibration tables: a header, then for each tensor its name and the bits of a float32 scale in hex."""

import math
import re
import struct
from dataclasses import dataclass

from pixfeed.errors import DataError
from pixfeed.formats.binary import FilePath, read_file, write_file
from pixfeed.formats.text_files import text_of

INT8_MAX = 127

_HEADER = re.compile(r"TRT-(\S+)-(\w+)")
_ENTRY = re.compile(r"(.+):[ \t]+([0-9a-fA-F]{1,8})")


@dataclass(frozen=True, slots=True)
class Table:
    """Each tensor's scale, in the file's order. `version` is TensorRT's own text, such as "8600" or "100300"."""

    scales: dict[str, float]
    version: str
    algorithm: str = "EntropyCalibration2"

    @property
    def ranges(self) -> dict[str, float]:
        """The largest magnitude that each tensor can hold."""
        return {name: INT8_MAX * scale for name, scale in self.scales.items()}

    @staticmethod
    def load(path: FilePath) -> Table:
        return Table.from_bytes(read_file(path), path)

    def save(self, path: FilePath) -> None:
        write_file(path, self.to_bytes())

    @staticmethod
    def from_bytes(data: bytes, name: FilePath = "The table") -> Table:
        def malformed(number: int, problem: str) -> DataError:
            return DataError(f"{name}, line {number}: {problem}. Mend the table, or delete it and calibrate again.")

        lines = text_of(data, name).split("\n")
        filled = ((number, line.rstrip()) for number, line in enumerate(lines, 1) if line.strip())
        number, line = next(filled, (1, ""))
        if not (header := _HEADER.fullmatch(line.strip())):
            raise malformed(number, f"expected a header such as TRT-8600-EntropyCalibration2, got {line!r:.80}")
        scales: dict[str, float] = {}
        for number, line in filled:
            if not (entry := _ENTRY.fullmatch(line)):
                raise malformed(number, f"expected a tensor's name, ': ' and up to 8 hex digits, got {line!r:.80}")
            if number == len(lines) and len(entry[2]) < 8:
                raise malformed(number, "the file ends within a scale")
            (scale,) = struct.unpack(">f", bytes.fromhex(entry[2].zfill(8)))
            if not scale >= 0:
                raise malformed(number, f"{entry[2]} means {scale:g}, which is no scale")
            if scales.setdefault(entry[1], scale) != scale:
                raise malformed(number, f"{entry[1]!r:.80} already has another scale")
        if not scales:
            raise malformed(number + 1, "no tensor follows the header")
        return Table(scales, header[1], header[2])

    def to_bytes(self) -> bytes:
        lines = [f"TRT-{self.version}-{self.algorithm}"]
        if not (header := _HEADER.fullmatch(lines[0])) or header[2] != self.algorithm:
            raise ValueError(f"version and algorithm must be one word each, got {self.version!r}, {self.algorithm!r}")
        if not self.scales:
            raise ValueError("A table needs at least one tensor")
        for name, scale in self.scales.items():
            if not name or any(character in name for character in "\n\r\0"):
                raise ValueError(f"A tensor's name in a table must be one line of text, got {name!r:.80}")
            if math.isnan(scale) or scale < 0:
                raise ValueError(f"The scale of {name!r:.80} must be 0 or more, got {scale}")
            lines.append(f"{name}: {struct.pack('>f', scale).hex()}")
        return "".join(f"{line}\n" for line in lines).encode()
