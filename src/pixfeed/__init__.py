"""Turns stored images into normalised batches."""

from pixfeed.errors import DataError, DecodeError
from pixfeed.loader import Batch, Loader
from pixfeed.recipe.cropping import CenterCrop, Pad, RandomCrop, RandomHorizontalFlip, RandomVerticalFlip
from pixfeed.recipe.normalize import Normalize
from pixfeed.recipe.recipe import Recipe
from pixfeed.recipe.resizing import Letterbox, RandomResizedCrop, Resize
from pixfeed.rendering.decoding import decode
from pixfeed.sources import Sample, Source, open
from pixfeed.stats.files import load_stats
from pixfeed.stats.values import Stats

__all__ = [
    "Batch",
    "CenterCrop",
    "DataError",
    "DecodeError",
    "Letterbox",
    "Loader",
    "Normalize",
    "Pad",
    "RandomCrop",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Recipe",
    "Resize",
    "Sample",
    "Source",
    "Stats",
    "decode",
    "load_stats",
    "open",
]
