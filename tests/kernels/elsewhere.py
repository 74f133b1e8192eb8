"""The work that test_compiling.py compares between processes. As a script, it saves the results to a given path."""

import gc
import sys

import numpy as np
from support import encode, texture

import pixfeed as pf


def results():
    found = {}
    for sampling in range(4):
        pixels = texture(93, 141, 1 if sampling == 3 else 3)
        for quality in (5, 100):
            data = encode(pixels, quality=quality, subsampling=sampling % 3, restart_marker_blocks=quality % 10)
            found[f"exact {sampling} {quality}"] = pf.decode(data)
            found[f"exact crop {sampling} {quality}"] = pf.Recipe(pf.CenterCrop(33), channels="gray")(data)
    data = encode(texture(93, 141))
    for interpolation in ("nearest", "area", "bilinear", "bicubic", "lanczos"):
        for antialias in (True, False):
            for size in ((40, 57), (150, 190)):
                steps = pf.Resize(size, interpolation, antialias=antialias), pf.RandomHorizontalFlip(1), pf.Pad(3)
                recipe = pf.Recipe(*steps, dtype="float16", layout="HWC")
                found[f"{'exact' if interpolation == 'nearest' else 'close'} {recipe}"] = recipe(data)
    return found


if __name__ == "__main__":
    found = results()
    from pixfeed.kernels.compiling import Entry

    dispatchers = [item.dispatcher for item in gc.get_objects() if type(item) is Entry]
    compiled = [dispatcher for dispatcher in dispatchers if dispatcher.stats.cache_misses]
    np.savez(
        sys.argv[1],
        package=pf.__file__,
        compiled=len(compiled),
        ir="".join(text for dispatcher in compiled for text in dispatcher.inspect_llvm().values()).encode(),
        assembly="".join(text for dispatcher in compiled for text in dispatcher.inspect_asm().values()).encode(),
        **found,
    )
