"""The DATA argument, with the options of `pf.open`."""

import inspect
import json
import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import pixfeed as pf
from pixfeed.cli.shared.output import note, progress
from pixfeed.formats.yolo import read_names
from pixfeed.sources.wording import counted


@dataclass(frozen=True, slots=True)
class Data:
    """The data set that a command line names. Its fields become the command's arguments."""

    data: Annotated[
        list[str],
        typer.Argument(metavar="DATA", help="A folder, list file, glob or other data set. Several are joined."),
    ]
    root: Annotated[str | None, typer.Option(metavar="FOLDER", help="Where a list's relative paths start.")] = None
    classes: Annotated[
        str | None,
        typer.Option(
            metavar="A,B,...", help="The class names in the order of their numbers, or a file with one a line."
        ),
    ] = None
    split: Annotated[str | None, typer.Option(metavar="NAME", help="The part to take, such as train or val.")] = None
    labels: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="A label column's name or position. May be repeated.")
    ] = None
    no_labels: Annotated[bool, typer.Option("--no-labels", help="Take all the images, without labels.")] = False
    option: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Any other option of pf.open, as JSON or text. May be repeated."),
    ] = None

    def open(self, *, needs_labels: bool = True) -> pf.Source:
        """Without `needs_labels`, data whose labels are unclear opens without them, and a note says so."""
        path, options = self.data[0] if len(self.data) == 1 else self.data, self._options()
        with progress("Opening"):
            try:
                return pf.open(path, **options)
            except pf.DataError as error:
                if needs_labels or options.keys() & {"labels", "classes"}:
                    raise
                try:
                    source = pf.open(path, **options, labels=False)
                except pf.DataError, TypeError, ValueError:
                    raise error from None
                reason = str(error).partition(". ")[0]
        note(f"{reason}. Taking {'all ' * (len(source) > 1)}{counted(len(source), 'image')}, without labels.")
        return source

    def _options(self) -> dict[str, Any]:
        given: list[tuple[str, Any]] = [_named_value(text) for text in self.option or ()]
        if self.root is not None:
            given.append(("root", self.root))
        if self.classes is not None:
            given.append(("classes", _class_names(self.classes)))
        if self.split is not None:
            given.append(("split", self.split))
        if self.labels:
            columns = [int(name) if name.removeprefix("-").isdecimal() else name for name in self.labels]
            given.append(("labels", columns[0] if len(columns) == 1 else columns))
        if self.no_labels:
            given.append(("labels", False))
        names = [name for name, _ in given]
        if twice := [name for name in names if names.count(name) > 1]:
            raise typer.BadParameter(f"two options set the {twice[0]}. Keep one.")
        return dict(given)


def takes_data(command: Callable[..., Any]) -> Callable[..., Any]:
    """Turn a command's parameter `data: Data` into the DATA argument and its options."""
    own, shared = inspect.signature(command).parameters, inspect.signature(Data).parameters

    @wraps(command)
    def run(**arguments: Any) -> Any:
        data = Data(**{name: arguments.pop(name) for name in shared})
        return command(data=data, **arguments)

    parameters = [*{**own, **shared}.values()]
    run.__signature__ = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in parameters])  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _class_names(text: str) -> list[str]:
    path = Path(text).expanduser()
    if "," not in text and (os.path.isfile(path) or path.suffix in (".txt", ".names")):
        if not (names := read_names(path)):
            raise pf.DataError(f"{path} names no classes. Write one on each line.")
        return names
    return [name.strip() for name in text.split(",")]


def _named_value(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals or not name.isidentifier():
        raise typer.BadParameter(f"--option takes NAME=VALUE, got {text!r}.")
    if name == "path":
        raise typer.BadParameter("the path is DATA, and no option.")
    try:
        return name, json.loads(value.lower() if value in ("True", "False") else value)
    except ValueError:
        return name, value


OnError = Annotated[
    Literal["raise", "skip"], typer.Option("--on-error", help="Stop at an image that cannot be read, or leave it out.")
]
Seed = Annotated[int, typer.Option("--seed", metavar="N", min=0, help="Fixes every random choice.")]
Threads = Annotated[
    int | None, typer.Option("--threads", metavar="N", min=1, help="By default, one for each usable CPU.")
]
