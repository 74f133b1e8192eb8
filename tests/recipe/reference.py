"""Each step written out slowly in NumPy, Pillow and OpenCV, on one (H, W, C) array."""

import numpy as np
from kernels.driving import library_resize

import pixfeed as pf


def pad(pixels, left, top, right, bottom, mode="constant", fill=0):
    if mode != "constant":
        return np.pad(pixels, ((top, bottom), (left, right), (0, 0)), mode)
    height, width, channels = pixels.shape
    canvas = np.full((top + height + bottom, left + width + right, channels), fill).astype(pixels.dtype)
    canvas[top : top + height, left : left + width] = pixels
    return canvas


def center_crop(pixels, height, width):
    rows, columns = max(height - pixels.shape[0], 0), max(width - pixels.shape[1], 0)
    pixels = pad(pixels, columns // 2, rows // 2, (columns + 1) // 2, (rows + 1) // 2)
    top, left = round((pixels.shape[0] - height) / 2), round((pixels.shape[1] - width) / 2)
    return pixels[top : top + height, left : left + width]


def resized_size(height, width, size, max_size):
    if isinstance(size, tuple):
        return size
    short, long = sorted((height, width))
    short, long = (short, long) if size is None else (size, int(size * long / short))
    if max_size and (size is None or long > max_size):
        short, long = max(int(max_size * short / long), 1), max_size
    return (short, long) if height <= width else (long, short)


def letterbox(pixels, step):
    """Ultralytics' arithmetic."""
    (height, width), old = step.size, pixels.shape[:2]
    ratio = min(height / old[0], width / old[1])
    new = tuple(max(round(side * ratio), 1) for side in old)
    dh, dw = (height - new[0]) / 2, (width - new[1]) / 2
    pixels = library_resize(pixels, new, step.interpolation, step.antialias)
    return pad(pixels, round(dw - 0.1), round(dh - 0.1), round(dw + 0.1), round(dh + 0.1), fill=step.fill)


def apply(step, pixels):
    """The result of a step that is not random."""
    match step:
        case pf.Resize():
            size = resized_size(*pixels.shape[:2], step.size, step.max_size)
            return library_resize(pixels, size, step.interpolation, step.antialias)
        case pf.Letterbox():
            return letterbox(pixels, step)
        case pf.CenterCrop():
            return center_crop(pixels, *step.size)
        case pf.Pad():
            return pad(pixels, *np.resize(step.padding, 4), step.padding_mode, step.fill)
        case pf.RandomHorizontalFlip(p=1):
            return pixels[:, ::-1]
        case pf.RandomVerticalFlip(p=1):
            return pixels[::-1]
        case pf.Normalize():
            mean = step.mean if isinstance(step.mean, tuple) else step.mean.transpose(1, 2, 0)
            return ((pixels.astype(np.float64) * step.scale - mean) / step.std).astype(np.float32)
    raise TypeError(step)
