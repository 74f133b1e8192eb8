"""Telling URLs from paths, and showing them without their secrets."""

import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

WEB = ("http", "https")

_SCHEME = re.compile(r"(?:\w+::)*([a-zA-Z][a-zA-Z0-9+.-]+)://")
# A password may hold a slash, but `host:80/a@b` has none. Azure's `container@account` is no secret.
_USER = re.compile(r"(?<=://)(?<!abfs://)(?<!abfss://)(?:[^/:@\s]*:(?!\d+/)[^@\s]*@(?:[^/\s]*@)?|[^/\s]*@)")
_QUERY = re.compile(r"((?i:https?)://[^?#\s]*)[?#][^\s'\"]*|\?[^/=\s]*=[^\s'\"]*")
_SHORTEST_SECRET = 4


def scheme_of(text: str) -> str | None:
    match = _SCHEME.match(text)
    return match[1].lower() if match else None


def is_url(value: object) -> bool:
    return isinstance(value, str) and scheme_of(value) is not None and not value.startswith("file://")


def local_path(text: str) -> str:
    """A `file://` URL as the path that fsspec takes it for. Anything else is left as it is."""
    return text.removeprefix("file://")


def authority_of(url: str) -> str:
    """The host or bucket."""
    return re.split("[/?#]", without_user(url).partition("://")[2], maxsplit=1)[0]


def without_user(text: str) -> str:
    return _USER.sub("", text)


def public(text: str) -> str:
    """The text with every URL in it stripped of user, password and query, any of which may grant access."""
    return _QUERY.sub(r"\1", without_user(text)) if "://" in text else text


def scrubbed(text: str, url: str, options: Mapping[str, Any]) -> str:
    """Another library's message, which may quote what it was given."""
    private = [part for pattern in (_USER, _QUERY) for match in pattern.finditer(url) for part in _parts(match)]
    secrets = {form for secret in (*private, *_strings(options)) for form in (secret, unquote(secret))}
    text = public(text)
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return text


def _parts(match: re.Match[str]) -> list[str]:
    return re.split(r"[:@?&#=]", match[0].removeprefix((match[1] or "") if match.re.groups else ""))


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield from (value, *value.split()[-1:])  # "Bearer TOKEN"
    elif isinstance(value, Mapping):
        for name, inner in value.items():
            if name not in ("endpoint_url", "region_name"):
                yield from _strings(inner)
    elif isinstance(value, list | tuple):
        for inner in value:
            yield from _strings(inner)
