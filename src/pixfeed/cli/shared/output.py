"""Results go to standard output; notes and progress go to standard error. Users' text stays text in both."""

import json
import math
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path, PurePath
from typing import Annotated, Any

import numpy as np
import typer

from pixfeed.text import printable

Json = Annotated[bool, typer.Option("--json", help="Print the figures as JSON.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output if it exists.")]


def say(line: str = "") -> None:
    """Print one line of the result."""
    print(_encodable(printable(line)))


def note(line: str) -> None:
    """Print one line that is no part of the result."""
    print(f"pixfeed: {printable(line)}", file=sys.stderr)


def print_json(result: Any) -> None:
    """Print strict JSON. NumPy values and paths are converted, and NaN and infinity become null."""
    print(json.dumps(_plain(result), indent=2))


def print_table(rows: Iterable[Sequence[object]], header: Sequence[str] = ()) -> None:
    """Print aligned columns. Nothing is wrapped or cut, so that a path can be copied."""
    from rich.cells import cell_len

    lines = [[printable(str(cell)) for cell in row] for row in ([header, *rows] if header else rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        say("  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(line, widths, strict=True)).rstrip())


@contextmanager
def progress(what: str, total: float | None = None) -> Iterator[Callable[[float], None]]:
    """A function to call with the amount just done. Only a terminal shows the bar, and only while it runs."""
    if not sys.stderr.isatty():
        yield lambda amount: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

    columns = TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(printable(what), total=total)
        yield lambda amount: bar.advance(task, amount)


@contextmanager
def counting(what: str, total: int) -> Iterator[Callable[[int, int], None]]:
    """`progress`, for the library's functions that report how many are done of how many."""
    with progress(what, total) as advance:
        shown = 0

        def show(done: int, _: int) -> None:
            nonlocal shown
            advance(done - shown)
            shown = done

        yield show


def refuse_to_replace(path: Path, force: bool) -> None:
    """Call this before the work, so that the user does not wait for a refusal."""
    if path.expanduser().exists() and not force:
        raise FileExistsError(f"{path} exists. Choose another name, or pass --force to replace it.")


def _encodable(line: str) -> str:
    encoding = sys.stdout.encoding or "utf-8"
    return line.encode(encoding, "backslashreplace").decode(encoding)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, PurePath) else value
