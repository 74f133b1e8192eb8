"""An entry of a tar or zip file."""

from typing import NamedTuple

FILE, FOLDER, LINK, OTHER = range(4)
NOT_DEFLATED = -1


class Member(NamedTuple):
    name: str
    kind: int
    offset: int  # of its bytes in the archive
    length: int
    inflated_length: int = NOT_DEFLATED
    checksum: int = -1  # its CRC-32, where the archive has one
    target: str = ""  # of a link, from the top of the archive
    fault: str = ""  # why it cannot be read; this follows its name
    is_gap: bool = False  # whether other members may be lost with it


def gap(offset: int, fault: str) -> Member:
    return Member(f"byte {offset:,}", OTHER, offset, 0, fault=fault, is_gap=True)
