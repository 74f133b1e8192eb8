"""The table: one module for each family of rows."""

from . import costs, photos, small, statistics

ROWS = (*photos.ROWS, *small.ROWS, *statistics.ROWS, *costs.ROWS)
