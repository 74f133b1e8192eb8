"""Errors about bad data, and the choice of what to do about them. Bad arguments raise Python's own exceptions."""


class DataError(Exception):
    """A file or record that cannot be used. The message names it, the place in it and the remedy."""


class DecodeError(DataError):
    """A sample that cannot be read, or is no image that can be decoded."""


def checked_on_error(given: object) -> str:
    if not isinstance(given, str) or given.lower() not in ("raise", "skip"):
        raise ValueError(f'on_error must be "raise" or "skip", got {given!r}')
    return given.lower()
