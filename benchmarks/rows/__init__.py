"""The table: one module for each family of rows."""

from . import (
    augmenting,
    cached,
    caffe,
    calibration,
    containers,
    costs,
    detection,
    formats,
    mosaic_and_masks,
    mxnet,
    opening,
    photos,
    ray_data,
    settings,
    singa,
    small,
    statistics,
    stores,
    training,
    whole_jobs,
)

_FAMILIES = (
    *(photos, small, settings, costs, statistics, whole_jobs),
    formats,
    *(containers, stores, opening),
    *(detection, mxnet, caffe, singa, calibration),
    *(training, cached, ray_data, augmenting, mosaic_and_masks),
)
ROWS = tuple(row for family in _FAMILIES for row in family.ROWS)
