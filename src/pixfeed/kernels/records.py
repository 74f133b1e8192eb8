"""The records through which Python and the kernels talk. Addresses are int64, and this module needs no Numba."""

import numpy as np


def record(integers: str, **arrays: tuple[type, int]) -> np.dtype[np.void]:
    """The arrays, which come first so that they are aligned as the record is, and then named int64 fields."""
    return np.dtype([*arrays.items(), *((name, np.int64) for name in integers.split())], align=True)


# What has become of an image. From PNG on, it has to be made a RASTER before it is rendered.
UNREAD, JPEG, RASTER, DECLINED, UNREADABLE, PNG, MULTISCAN, WEBP = range(8)
MARGIN = 64  # bytes before and after the decoded part of a raster, which rendering may read
BOX = record("top left bottom right")  # that part, as it is stored
# By EXIF orientation, as bits: the upright rows or columns run against the stored ones.
MIRRORS_ROWS, MIRRORS_COLUMNS = (sum(1 << i for i in orientations) for orientations in ((3, 4, 7, 8), (2, 3, 6, 7)))

IMAGE = record(
    "state "
    "path offset stamp "  # a file to read, if `path` is not 0, and the stamp that it must have, if that is not 0
    "read_time "  # how long that took, in nanoseconds, if it had to wait
    "data length "  # the encoded bytes, or a raster's first value
    "height width channels orientation "  # as stored, and the EXIF orientation still to apply
    "row_stride pixel_stride channel_stride "  # of a raster, in values
    "scan restart_interval across down "  # of a JPEG: where its scan starts, and the luma blocks in an MCU
    "seek_slot seek_words "  # memory for its seek points, if `seek_words` is not 0
    "terms "  # float32 (channels, 4): fill, gain, bias, and the gain of the bias image
    "bias_image bias_stride bias_step "  # the float32 for the output's corner, or 0; the steps down and across
    "out",  # where the result goes
    tables=(np.int64, 9),  # where each JPEG component's quantiser, DC code and AC code are in the file
)

# One axis of a view, in the order in which it applies: crop the upright image, flip, resize, keep a part, flip, and
# put that at `offset` in an output of `size`, which may cut it off or leave room for padding.
AXIS = record("crop_start crop_size flip_before scaled kept_start kept_size flip_after offset size filter")

FILTERS = ("nearest", "area", "bilinear", "bicubic", "lanczos")
NEAREST, AREA, BILINEAR, BICUBIC, LANCZOS = range(5)
PAD_MODES = ("constant", "edge", "reflect", "symmetric")
CONSTANT, EDGE, REFLECT, SYMMETRIC = range(4)
DTYPES = ("float32", "float16", "uint8", "int8")
FLOAT32, FLOAT16, UINT8, INT8 = range(4)

# What all the images of a pass share.
PASS = record(
    "antialias pad_mode "
    "channels to_gray reverse_channels "  # of the output
    "dtype interleaved "
    "unchanged "  # whether values stay 8-bit levels, with no gain or bias
    "stream "  # whether the output is too large to be worth caching
    "pads_last "  # whether the fill is a finished value, to which no gain or bias applies
    "bias_plane"  # values between the channels of a bias image, or 0 without one
)
