"""Names from users' data, made safe to show."""

import re

# Control characters, line separators, overrides of the writing direction, and the undecodable bytes of a file's name.
_UNPRINTABLE = re.compile("[\0-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """One line that cannot steer a terminal: whatever could is written as its Python escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)
