"""Turns stored images into normalised batches."""

from importlib import import_module
from typing import TYPE_CHECKING

from pixfeed.errors import DataError, DecodeError
from pixfeed.loader import Batch, Cache, Loader
from pixfeed.recipe.augmenting.blurring import GaussianBlur
from pixfeed.recipe.augmenting.choosing import RandomApply, RandomChoice
from pixfeed.recipe.augmenting.colour import ColorJitter, RandomGrayscale, RandomHSV, RandomSolarize
from pixfeed.recipe.augmenting.erasing import RandomErasing
from pixfeed.recipe.augmenting.functions import Apply
from pixfeed.recipe.augmenting.mixing import CutMix, MixUp
from pixfeed.recipe.augmenting.policies import RandAugment, TrivialAugmentWide
from pixfeed.recipe.augmenting.views import FiveCrop, TenCrop, Views
from pixfeed.recipe.augmenting.warps import RandomAffine, RandomRotation
from pixfeed.recipe.classic.colour import RandomBlend, RandomGain, RandomHLSShift, RandomLighting
from pixfeed.recipe.classic.detection import RandomExpand, RandomSampledCrop
from pixfeed.recipe.classic.sizing import CoverCrop, RandomAreaCrop, ResizeInto, ResizeShorterSide, SquareCrop
from pixfeed.recipe.classic.warping import RandomWarp
from pixfeed.recipe.cropping import CenterCrop, Pad, RandomCrop, RandomHorizontalFlip, RandomVerticalFlip
from pixfeed.recipe.detection import RandomIoUCrop, RandomShortestSize, RandomZoomOut, SanitizeBoundingBoxes
from pixfeed.recipe.mosaic import Mosaic
from pixfeed.recipe.normalize import Normalize
from pixfeed.recipe.resizing import Letterbox, RandomResizedCrop, Resize
from pixfeed.recipe.windows import CropWindow, FillPadding
from pixfeed.rendering.decoding import decode
from pixfeed.rendering.recipe import Recipe
from pixfeed.sources import Sample, Source, open
from pixfeed.stats.values import Stats
from pixfeed.windowing.proposals import windows
from pixfeed.windowing.sampling import WindowSampler

# Imported on first use, so that `import pixfeed` stays quick.
_LAZY = {
    "Calibration": "pixfeed.calibration.batches",
    "check": "pixfeed.checking.checking",
    "fit_stats": "pixfeed.fitting.fitting",
    "load_stats": "pixfeed.stats.files",
    "pack": "pixfeed.packing.packing",
    "preview": "pixfeed.previewing.preview",
}

if TYPE_CHECKING:
    from pixfeed.calibration.batches import Calibration
    from pixfeed.checking.checking import check
    from pixfeed.fitting.fitting import fit_stats
    from pixfeed.packing.packing import pack
    from pixfeed.previewing.preview import preview
    from pixfeed.stats.files import load_stats
else:

    def __getattr__(name):
        if name not in _LAZY:
            raise AttributeError(f"module 'pixfeed' has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)

    def __dir__():
        return __all__


__all__ = [
    "Apply",
    "Batch",
    "Cache",
    "Calibration",
    "CenterCrop",
    "ColorJitter",
    "CoverCrop",
    "CropWindow",
    "CutMix",
    "DataError",
    "DecodeError",
    "FillPadding",
    "FiveCrop",
    "GaussianBlur",
    "Letterbox",
    "Loader",
    "MixUp",
    "Mosaic",
    "Normalize",
    "Pad",
    "RandAugment",
    "RandomAffine",
    "RandomApply",
    "RandomAreaCrop",
    "RandomBlend",
    "RandomChoice",
    "RandomCrop",
    "RandomErasing",
    "RandomExpand",
    "RandomGain",
    "RandomGrayscale",
    "RandomHLSShift",
    "RandomHSV",
    "RandomHorizontalFlip",
    "RandomIoUCrop",
    "RandomLighting",
    "RandomResizedCrop",
    "RandomRotation",
    "RandomSampledCrop",
    "RandomShortestSize",
    "RandomSolarize",
    "RandomVerticalFlip",
    "RandomWarp",
    "RandomZoomOut",
    "Recipe",
    "Resize",
    "ResizeInto",
    "ResizeShorterSide",
    "Sample",
    "SanitizeBoundingBoxes",
    "Source",
    "SquareCrop",
    "Stats",
    "TenCrop",
    "TrivialAugmentWide",
    "Views",
    "WindowSampler",
    "check",
    "decode",
    "fit_stats",
    "load_stats",
    "open",
    "pack",
    "preview",
    "windows",
]
