"""Caffe's text files: networks (`.prototxt`), which are read without their schema, and lists of images."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from pixfeed.errors import DataError
from pixfeed.formats.binary import FilePath
from pixfeed.formats.caffe_messages import protobuf
from pixfeed.formats.text_files import MAX_LIST_BYTES, read_text

MAX_NETWORK_BYTES = 16 << 20
MAX_DEPTH = 32
_ESCAPE = re.compile(r"""\\([abfnrtv\\'"0-7]|x[0-9a-fA-F]|u[0-9a-fA-F]{4}|U[0-9a-fA-F]{8})""")
_CLOSERS = {"{": "}", "<": ">"}
_LISTED = re.compile(r"(.*\S)\s+([-+]?[0-9]{1,9})")


class Entry(NamedTuple):
    name: str
    value: Any
    """A list of entries, a string, a number, or a bare word such as `TRAIN` or `true` as a string."""
    line: int


def read_prototxt(path: FilePath) -> list[Entry]:
    """A file's entries in their order. A repeated field has several."""
    text_format = protobuf("text_format")
    tokens = text_format.Tokenizer(read_text(os.path.expanduser(path), MAX_NETWORK_BYTES).split("\n"))
    try:
        return list(_entries(tokens, "", 0))
    except text_format.ParseError as error:
        problem = str(error).partition(" : ")[2].rpartition("': ")[2].rstrip(".")  # without the place and the line
        raise DataError(f"{path}, line {error.GetLine()}: {problem:.200}. Give a Caffe network in text form.") from None


def _entries(tokens: Any, closer: str, depth: int) -> Iterator[Entry]:
    while tokens.token != closer:
        if tokens.AtEnd() or depth > MAX_DEPTH:
            raise tokens.ParseErrorPreviousToken(f'A "{closer}" is missing')
        line, name = tokens.ParseError("").GetLine(), tokens.ConsumeIdentifier()
        if not tokens.TryConsume(":") and tokens.token not in (*_CLOSERS, "["):
            raise tokens.ParseErrorPreviousToken(f'Expected ":" or "{{" after {name}')
        if tokens.TryConsume("["):
            while not tokens.TryConsume("]"):
                yield Entry(name, _value(tokens, depth), line)
                if tokens.token != "]":
                    tokens.Consume(",")
        else:
            yield Entry(name, _value(tokens, depth), line)
        if tokens.token in (",", ";"):
            tokens.NextToken()


def _value(tokens: Any, depth: int) -> Any:
    token = tokens.token
    if token in _CLOSERS:
        tokens.NextToken()
        entries = list(_entries(tokens, _CLOSERS[token], depth + 1))
        tokens.NextToken()
        return entries
    if token[:1] in ("'", '"'):
        if "\\" in _ESCAPE.sub("", token):
            raise tokens.ParseError("A backslash starts an escape. Write paths with forward slashes")
        return os.fsdecode(tokens.ConsumeByteString())
    if token[:1].isalpha():
        return tokens.ConsumeIdentifier()
    with suppress(protobuf("text_format").ParseError):
        return tokens.ConsumeInteger()
    return tokens.ConsumeFloat()


def read_image_list(path: FilePath) -> tuple[list[str], list[int]]:
    """The paths and the labels. A label is the last word of its line, so paths may hold spaces."""
    paths, labels = [], []
    for number, line in enumerate(map(str.strip, read_text(path, MAX_LIST_BYTES).split("\n")), 1):
        if listed := _LISTED.fullmatch(line):
            paths.append(os.fsdecode(listed[1].encode()).replace("\\", "/"))
            labels.append(int(listed[2]))
        elif line:
            raise DataError(f"{path}, line {number}: expected a path, a space and a whole number, got {line!r:.200}.")
    if not paths:
        raise DataError(f"{path} is empty. Give a list with a path and a label on each line.")
    return paths, labels
