"""Puts the commands together, and turns their errors into one line and a status."""

import atexit
import gc
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from pixfeed.cli.commands import COMMANDS
from pixfeed.cli.shared.output import note
from pixfeed.cli.shared.wording import in_command_terms
from pixfeed.errors import DataError

FAILED, MISUSED, INTERRUPTED = 1, 2, 130
EXPECTED_ERRORS = (DataError, ValueError, TypeError, OSError, ImportError, MemoryError)


class _Notes(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        note(f"warning: {record.getMessage()}")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run a command line (by default, this process's) and return its exit status."""
    if arguments is None:
        atexit.register(gc.freeze)  # Collecting Numba's objects would add 0.15 s to the exit.
    arguments = list(sys.argv[1:] if arguments is None else arguments) or ["--help"]
    if arguments[0] == "help":
        arguments = [*arguments[1:], "--help"]
    logging.getLogger("pixfeed").addHandler(notes := _Notes(logging.WARNING))
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_: note(f"warning: {message}")
            status = _app(arguments[0])(arguments, prog_name="pixfeed", standalone_mode=False)
        return status if isinstance(status, int) else 0
    except KeyboardInterrupt, typer.Abort:
        return INTERRUPTED
    except typer.TyperException as error:
        command = f"pixfeed {arguments[0]}" if arguments[0] in COMMANDS else "pixfeed"
        message = error.format_message().removeprefix("Invalid value: ")
        if command == "pixfeed pack":  # A lone path is taken for OUT, whichever was meant.
            message = message.replace("Missing argument 'DATA'", "Give DATA, and then OUT")
        note(f"error: {message}{'' if message.endswith(('.', '?')) else '.'} See {command} --help")
        return MISUSED
    except EXPECTED_ERRORS as error:
        if os.environ.get("PIXFEED_TRACEBACK"):
            raise
        note(f"error: {_described(error)}")
        return FAILED
    finally:
        logging.getLogger("pixfeed").removeHandler(notes)


def _described(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename and error.strerror:
        return f"{error.filename}: {error.strerror}."
    return in_command_terms(str(error)) or type(error).__name__


def _app(first: str) -> typer.Typer:
    # Without Rich's markup, help appears sooner and "pixfeed[all]" stays text.
    app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
    app.callback(context_settings={"help_option_names": ["-h", "--help"]})(_pixfeed)
    for name in [first] if first in COMMANDS else COMMANDS:  # The others would import their libraries for nothing.
        app.command(name)(getattr(import_module(f"pixfeed.cli.commands.{name}"), name))
    return app


def _show_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"pixfeed {version('pixfeed')}")
        raise typer.Exit


def _pixfeed(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Turn stored images into normalised batches.

    \b
    Example:
      pixfeed preview photos/train --recipe imagenet-train
    """
