"""BMP and TIFF files whose pixels are rendered from where they lie. Whatever is unusual is declined."""

from typing import Any

from pixfeed.kernels.compiling import Entry, kernel
from pixfeed.kernels.jpeg.metadata import IRREGULAR, SHORT, big_endian, exif_orientation, number_at, xmp_orientation
from pixfeed.kernels.records import RASTER
from pixfeed.kernels.simd import Pointer, bytes_at, int32s_at

WIDTH, HEIGHT, BITS, COMPRESSION, PHOTOMETRIC, FILL_ORDER, STRIP_OFFSETS = 256, 257, 258, 259, 262, 266, 273
SAMPLES, STRIP_ROWS, PLANAR, EXTRA_SAMPLES, SAMPLE_FORMAT, XMP, MEDIA_PHOTO = 277, 278, 284, 338, 339, 700, 0xBC01
LONG, BLACK_IS_ZERO, RGB = 4, 1, 2


@kernel
def _read_bmp(image: Any) -> bool:
    """With 24 or 32 bits a pixel, and no masks."""
    if image.length < 54:
        return False
    offset, size, width, height, bits, compression = (
        int32s_at(image.data + 10)[0],
        int32s_at(image.data + 14)[0],
        int32s_at(image.data + 18)[0],
        int32s_at(image.data + 22)[0],
        int32s_at(image.data + 26)[0] >> 16,
        int32s_at(image.data + 30)[0],
    )
    if (size != 40 and size != 108 and size != 124) or (bits != 24 and bits != 32) or compression:
        return False
    stride = (width * bits // 8 + 3) & -4
    if width < 1 or not 0 < abs(height) < 1 << 24 or not 14 + size <= offset <= image.length - abs(height) * stride:
        return False
    image.height, image.width, image.channels, image.orientation = abs(height), width, 3, 1
    image.row_stride, image.pixel_stride, image.channel_stride = -stride if height > 0 else stride, bits // 8, -1
    image.data += offset + max(height - 1, 0) * stride + 2
    return True


@kernel
def _numbers(data: Pointer, length: int, entry: int, little: bool) -> tuple[int, int, int]:
    """Where a TIFF field's numbers are, the bytes of each, and their count, which is 0 if they cannot be read."""
    kind, count = number_at(data, entry + 2, 2, little), number_at(data, entry + 4, 4, little)
    size = 2 if kind == SHORT else 4 if kind == LONG else 1
    at = entry + 8 if size * count <= 4 else number_at(data, entry + 8, 4, little)
    return at, size, count if at + size * count <= length else 0


@kernel
def _read_tiff(image: Any, use_exif: bool) -> bool:
    """With 8-bit grey or RGB, in strips that follow each other."""
    data, length = bytes_at(image.data), image.length
    orientation = exif_orientation(data, length)  # It also finds the directory within the file.
    if orientation == IRREGULAR:
        return False
    little, samples, strip_rows = big_endian(data, 0) == 0x4949, 1, 1 << 32
    directory, tag = number_at(data, 4, 4, little), 0
    width = height = photometric = depths = strips = strips_at = strip_size = 0
    for entry in range(directory + 2, directory + 2 + 12 * number_at(data, directory, 2, little), 12):
        previous, tag, (at, size, count) = tag, number_at(data, entry, 2, little), _numbers(data, length, entry, little)
        if tag <= previous or tag == EXTRA_SAMPLES or tag == MEDIA_PHOTO:  # noqa: SIM109
            return False
        if tag == XMP and xmp_orientation(data + at, size * count) > 1:
            return False
        value = number_at(data, at, size, little) if size > 1 and count else 0
        if tag == BITS or tag == COMPRESSION or tag == FILL_ORDER or tag == PLANAR or tag == SAMPLE_FORMAT:  # noqa: SIM109
            depths = count if tag == BITS else depths
            for i in range(max(count, 1)):
                if not value or number_at(data, at + size * i, size, little) != (8 if tag == BITS else 1):
                    return False
        elif tag == STRIP_OFFSETS and value:
            strips, strips_at, strip_size = count, at, size
        value *= count == 1
        width, height = value if tag == WIDTH else width, value if tag == HEIGHT else height
        samples, strip_rows = value if tag == SAMPLES else samples, value if tag == STRIP_ROWS else strip_rows
        photometric = value if tag == PHOTOMETRIC else photometric
    if not BLACK_IS_ZERO <= photometric <= RGB or not depths == samples == 2 * photometric - 1:
        return False
    if not (0 < width < 1 << 24 and 0 < height < 1 << 24 and strip_rows and strips == -(-height // strip_rows)):
        return False
    offset, stride = number_at(data, strips_at, strip_size, little), width * samples
    for i in range(strips):
        if number_at(data, strips_at + strip_size * i, strip_size, little) != offset + i * strip_rows * stride:
            return False
    if offset + height * stride > length:
        return False
    image.height, image.width, image.channels, image.data = height, width, samples, image.data + offset
    image.row_stride, image.pixel_stride, image.channel_stride = stride, samples, 1
    image.orientation = orientation if use_exif and 1 <= orientation <= 8 else 1
    return True


def _read_uncompressed_headers(images: Any, use_exif: bool, _drops_alpha: bool) -> None:
    for i in range(len(images)):
        image = images[i]
        if _read_bmp(image) if bytes_at(image.data)[0] == ord("B") else _read_tiff(image, use_exif):
            image.state = RASTER


read_headers = Entry(_read_uncompressed_headers)
