"""Data sets as sequences of samples."""

from pixfeed.sources.base import NO_LABEL, Ignored, Sample, Source
from pixfeed.sources.opening import open

__all__ = ["NO_LABEL", "Ignored", "Sample", "Source", "open"]
