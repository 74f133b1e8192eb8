"""Data sets at `s3://` and other URLs, read through fsspec."""
