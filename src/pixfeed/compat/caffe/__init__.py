"""Caffe's input layers, as endless iterators of `(data, label)`."""

from pixfeed.compat.caffe.images import Data, ImageData
from pixfeed.compat.caffe.networks import from_prototxt
from pixfeed.compat.caffe.settings import TEST, TRAIN
from pixfeed.compat.caffe.windows import WindowData

__all__ = ["TEST", "TRAIN", "Data", "ImageData", "WindowData", "from_prototxt"]
