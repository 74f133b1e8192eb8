"""PASCAL VOC's XML files. No entity is ever expanded or fetched."""

from dataclasses import dataclass, field
from typing import Any, NoReturn
from xml.parsers import expat

from pixfeed.errors import DataError
from pixfeed.formats.spelling import composed
from pixfeed.formats.text_files import read_bytes

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_FLAGS = {
    "1": True,
    "true": True,
    "yes": True,
    "0": False,
    "false": False,
    "no": False,
    "": False,
    "unspecified": False,
}
_MAX_COORDINATE = 1 << 31


@dataclass(frozen=True, slots=True)
class Object:
    name: str
    corners: tuple[float, ...]  # as written
    difficult: bool
    line: int


@dataclass(frozen=True, slots=True)
class Annotation:
    filename: str
    size: tuple[int, int] | None  # height and width, unless they are left out or 0
    objects: list[Object]


@dataclass(slots=True)
class _Element:
    tag: str
    line: int
    pieces: list[str] = field(default_factory=list)
    children: list[_Element] = field(default_factory=list)

    @property
    def text(self) -> str:
        return "".join(self.pieces).strip()

    def find(self, tag: str) -> _Element | None:
        for child in self.children:
            if child.tag == tag:
                return child
        return None


class _Flaw(Exception):
    def __init__(self, line: int, what: str) -> None:
        super().__init__(f"line {line}: {what}")


def read_annotation(path: str) -> Annotation:
    """The parts of an object, such as a person's hands, are no objects of their own."""
    try:
        top = _parse(read_bytes(path))
        if top.tag != "annotation":
            raise _Flaw(top.line, f"expected <annotation>, got <{top.tag:.40}>")
        filename, objects = top.find("filename"), [_object(child) for child in top.children if child.tag == "object"]
        return Annotation(filename.text if filename else "", _size(top.find("size")), objects)
    except _Flaw as error:
        raise DataError(f"{path}, {error}. Correct the file.") from None


def _parse(data: bytes) -> _Element:
    """ElementTree would expand entities, and keeps no line numbers."""
    parser, stack = expat.ParserCreate(), [_Element("", 0)]

    def start(tag: str, _: Any) -> None:
        stack[-1].children.append(element := _Element(tag.lower(), parser.CurrentLineNumber))
        stack.append(element)

    def refuse(name: str, *_: Any) -> NoReturn:
        raise _Flaw(parser.CurrentLineNumber, f"XML entities such as {name!r:.40} are not read: write the text out")

    parser.buffer_text = True
    parser.StartElementHandler, parser.EndElementHandler = start, lambda _: stack.pop()
    parser.CharacterDataHandler = lambda text: stack[-1].pieces.append(text)
    parser.EntityDeclHandler = parser.SkippedEntityHandler = refuse
    try:
        parser.Parse(data, True)
    except expat.ExpatError as error:
        raise _Flaw(error.lineno, f"this is not XML in UTF-8 ({expat.ErrorString(error.code)})") from None
    except ValueError, LookupError:
        raise _Flaw(1, "its encoding cannot be read: save it as UTF-8") from None
    finally:
        parser.StartElementHandler = parser.EntityDeclHandler = parser.SkippedEntityHandler = None  # They form a cycle.
    return stack[0].children[0]


def _object(element: _Element) -> Object:
    name, box, flag = _child(element, "name"), _child(element, "bndbox"), element.find("difficult")
    if not name.text:
        raise _Flaw(name.line, "<name> is empty")
    if flag and flag.text.lower() not in _FLAGS:
        raise _Flaw(flag.line, f"<difficult> must be 0 or 1, got {flag.text!r:.40}")
    corners = tuple(_number(_child(box, tag)) for tag in _CORNERS)
    return Object(composed(name.text), corners, flag is not None and _FLAGS[flag.text.lower()], name.line)


def _size(element: _Element | None) -> tuple[int, int] | None:
    sides = [element and element.find(tag) for tag in ("height", "width")]
    height, width = (round(_number(side)) if side and side.text else 0 for side in sides)
    return (height, width) if height > 0 and width > 0 else None


def _child(element: _Element, tag: str) -> _Element:
    if (child := element.find(tag)) is None:
        raise _Flaw(element.line, f"<{element.tag}> has no <{tag}>")
    return child


def _number(element: _Element) -> float:
    try:
        if abs(value := float(element.text)) < _MAX_COORDINATE:
            return value
    except ValueError:
        pass
    raise _Flaw(element.line, f"<{element.tag}> must be a number of pixels, got {element.text!r:.40}")
