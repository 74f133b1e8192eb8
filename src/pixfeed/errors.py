"""Errors about bad data. Bad arguments raise Python's own exceptions."""


class DataError(Exception):
    """A file or record that cannot be used. The message names it, the place in it and the remedy."""


class DecodeError(DataError):
    """A sample that cannot be read, or is no image that can be decoded."""
