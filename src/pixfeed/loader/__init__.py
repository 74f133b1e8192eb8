"""Order, threads and buffers."""

from pixfeed.loader.batch import Batch, Skipped
from pixfeed.loader.cache.options import Cache
from pixfeed.loader.loader import SEEK_MEMORY, Loader

__all__ = ["SEEK_MEMORY", "Batch", "Cache", "Loader", "Skipped"]
