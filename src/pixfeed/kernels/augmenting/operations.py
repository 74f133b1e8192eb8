"""What the kernels can do to an image in memory. This module needs no Numba."""

import numpy as np

from pixfeed.kernels.records import record

LANES = 16
VALUES = 6
NOISE_BITS = 12
HUES = 180  # a full turn, in OpenCV's 8-bit HLS and HSV

# What an operation's values are:
NOTHING = 0
BRIGHTNESS, CONTRAST, SATURATION, SHARPNESS = range(1, 5)  # a factor. The first three round if 0.5 follows.
HUE = 5  # a share of a full turn
POSTERIZE = 6  # the bits to keep
SOLARIZE = 7  # a threshold
AUTOCONTRAST, EQUALIZE = 8, 9
SHIFT_HLS = 10  # whole steps of OpenCV's 8-bit hue, from 0 to HUES, lightness and saturation
SCALE_HSV = 11  # such steps of hue, and factors for saturation and value
ADD = 12  # levels of red, green and blue
BLUR = 13  # sigma, and the radius down and across
WARP_NEAREST, WARP_BILINEAR, WARP_BICUBIC = range(14, 17)  # a (2, 3) matrix from the result's (x, y, 1) to the source's
WARP_FADING = 17  # the same, and bilinear as in OpenCV, where the edge blends with the fill
ERASE, ERASE_WITH_NOISE = 18, 19  # top, left, height, width, and a seed

# By code: whether each pixel's result depends on that pixel alone.
IS_LOCAL = np.isin(
    range(ERASE_WITH_NOISE + 1), (NOTHING, BRIGHTNESS, SATURATION, HUE, POSTERIZE, SOLARIZE, SHIFT_HLS, SCALE_HSV, ADD)
)

OPERATION = record(
    "code "
    "height width "  # afterwards
    "constants",  # float32: a fill for each channel, or 2 ** NOISE_BITS values that noise is picked from
    values=(np.float64, VALUES),
)

# What the images of one call share. Only erasing takes other types than uint8 and float32, or interleaved channels.
CANVAS = record("channels reverse_channels dtype interleaved")
