"""What an image file says of itself, without being decoded."""

from dataclasses import dataclass

from pixfeed.decoding.options import DecodeOptions
from pixfeed.decoding.pillow_files import read_file
from pixfeed.decoding.pillow_formats import format_of, open_as
from pixfeed.errors import DecodeError


@dataclass(frozen=True, slots=True)
class Header:
    format: str
    longer_side: int
    mode: str  # Pillow's
    has_alpha: bool = False
    is_deep: bool = False  # more than 8 bits a sample


def header_of(data: bytes) -> Header:
    name = format_of(data)
    if name == "HEIC":  # Its reader gives nothing short of pixels.
        raster = read_file(data, DecodeOptions(), True)
        values = raster.samples.values
        return Header(name, max(values.shape[:2]), "RGB", raster.opacity is not None)
    try:
        image = open_as(name, data)
    except DecodeError, ImportError:
        raise
    except Exception as error:  # plugins raise all kinds on bad bytes
        raise DecodeError(f"is damaged or cut short: its {name} header cannot be read") from error
    is_deep = image.mode[0] in "IF" or (name in ("PNG", "TIFF") and ";16" in str(image.tile and image.tile[0].args))
    return Header(name, max(image.size), image.mode, image.has_transparency_data, is_deep)
