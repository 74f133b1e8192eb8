"""The YAML file that describes a YOLO data set. It is parsed into nodes only, so nothing in it is ever built or run."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from pixfeed.errors import DataError
from pixfeed.formats.text_files import read_text

_MAX_BYTES = 4 << 20
_MAX_DEPTH = 32
_SPLITS = ("train", "val", "valid", "validation", "test", "minival")


@dataclass(frozen=True, slots=True)
class Config:
    path: str  # where the splits' paths start; empty for the file's own folder
    splits: dict[str, list[tuple[int, str]]]  # each one's folders or lists of images, with their line numbers
    names: list[str]
    keypoint_values: int  # after each box of a pose set


class _Parser(yaml.BaseLoader):
    def fetch_more_tokens(self) -> Any:
        if self.flow_level > _MAX_DEPTH:  # The scanner's time grows with the square of the depth.
            raise RecursionError
        return super().fetch_more_tokens()


class _Flaw(Exception):
    def __init__(self, node: yaml.Node | None, what: str) -> None:
        super().__init__(f"line {node.start_mark.line + 1 if node else 1}: {what}")


def read_config(path: Path) -> Config:
    text = read_text(path, _MAX_BYTES)
    try:
        return _config(yaml.compose(text, _Parser))
    except yaml.MarkedYAMLError as error:
        flaw = f"line {error.problem_mark.line + 1 if error.problem_mark else 1}: this is not YAML ({error.problem})"
    except yaml.reader.ReaderError as error:
        flaw = f"line {text.count(chr(10), 0, error.position) + 1}: this is not YAML ({error.reason})"
    except RecursionError, ValueError, OverflowError:
        flaw = "line 1: the file is nested too deeply, or holds an escape that is no character"
    except _Flaw as error:
        flaw = str(error)
    raise DataError(f"{path}, {flaw}. Correct the file.")


def _config(top: yaml.Node | None) -> Config:
    if not isinstance(top, yaml.MappingNode):
        raise _Flaw(top, "expected keys such as train: and names:")
    fields = {_text(key).lower(): value for key, value in top.value if not _is_null(value)}
    splits = {
        name: [(item.start_mark.line + 1, _text(item)) for item in _items(fields[name])]
        for name in _SPLITS
        if name in fields
    }
    names = _names(fields["names"]) if "names" in fields else []
    if names and "nc" in fields and _whole(fields["nc"]) != len(names):
        raise _Flaw(fields["nc"], f"nc is {_whole(fields['nc'])}, but names has {len(names):,}")
    shape = [_whole(item) for item in _items(fields["kpt_shape"])] if "kpt_shape" in fields else [0, 0]
    if len(shape) != 2:
        raise _Flaw(fields["kpt_shape"], "kpt_shape must hold two numbers")
    return Config(_text(fields["path"]) if "path" in fields else "", splits, names, shape[0] * shape[1])


def _names(node: yaml.Node) -> list[str]:
    if isinstance(node, yaml.SequenceNode):
        return [_name(item) for item in node.value]
    if not isinstance(node, yaml.MappingNode):
        raise _Flaw(node, "names must be a list, or a mapping from numbers to names")
    names: dict[int, str] = {}
    for key, value in node.value:
        if (number := _whole(key)) in names or number >= len(node.value):
            raise _Flaw(key, f"the names must be numbered from 0 without a gap or a repeat, got {number}")
        names[number] = _name(value)
    return [names[number] for number in range(len(names))]


def _name(node: yaml.Node) -> str:
    if not (name := _text(node)):
        raise _Flaw(node, "a class has no name")
    return name


def _is_null(node: yaml.Node) -> bool:
    return isinstance(node, yaml.ScalarNode) and (not node.value or (not node.style and node.value in ("~", "null")))


def _items(node: yaml.Node) -> list[yaml.Node]:
    return list(node.value) if isinstance(node, yaml.SequenceNode) else [node]


def _text(node: yaml.Node) -> str:
    if not isinstance(node, yaml.ScalarNode) or re.search("[\0\ud800-\udfff]", node.value):
        raise _Flaw(node, "expected a name or a path")
    return str(node.value).strip()


def _whole(node: yaml.Node) -> int:
    if not (text := _text(node).removesuffix(".0")).isdecimal() or len(text) > 9:
        raise _Flaw(node, f"expected a whole number, got {text!r:.40}")
    return int(text)
