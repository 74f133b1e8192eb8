"""The table: one module for each family of rows."""

from . import (
    augmenting,
    cached,
    caffe,
    calibration,
    containers,
    costs,
    detection,
    mosaic_and_masks,
    mxnet,
    opening,
    photos,
    ray_data,
    singa,
    small,
    statistics,
    stores,
    training,
)

ROWS = (*photos.ROWS, *small.ROWS, *statistics.ROWS, *containers.ROWS, *stores.ROWS, *calibration.ROWS, *costs.ROWS)
ROWS += augmenting.ROWS
ROWS += caffe.ROWS
ROWS += opening.ROWS
ROWS += mxnet.ROWS
ROWS += training.ROWS
ROWS += detection.ROWS
ROWS += mosaic_and_masks.ROWS
ROWS += singa.ROWS
ROWS += ray_data.ROWS
ROWS += cached.ROWS
