"""The table: one module for each family of rows."""

from . import costs, photos, small

ROWS = (*photos.ROWS, *small.ROWS, *costs.ROWS)
