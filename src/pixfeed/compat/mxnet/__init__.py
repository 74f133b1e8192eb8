"""MXNet's iterators over image records. docs/mxnet.md lists what differs."""

from pixfeed.compat.mxnet.batches import DataBatch, DataDesc, NDArray
from pixfeed.compat.mxnet.iterators import (
    ImageDetRecordIter,
    ImageRecordInt8Iter,
    ImageRecordIter,
    ImageRecordIter_v1,
    ImageRecordUInt8Iter,
)

__all__ = [
    "DataBatch",
    "DataDesc",
    "ImageDetRecordIter",
    "ImageRecordInt8Iter",
    "ImageRecordIter",
    "ImageRecordIter_v1",
    "ImageRecordUInt8Iter",
    "NDArray",
]
