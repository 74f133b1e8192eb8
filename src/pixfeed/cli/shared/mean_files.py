"""The options that describe a mean file, and the library's advice about them in those terms."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated, Literal

import typer

from pixfeed.errors import DataError

Format = Annotated[
    Literal["pixfeed", "npy", "mxnet", "torch7", "caffe"] | None,
    typer.Option("--format", help="The format to write. By default, its extension tells."),
]
Order = Annotated[Literal["RGB", "BGR"] | None, typer.Option(case_sensitive=False, help="The file's channel order.")]
Layout = Annotated[
    Literal["CHW", "HWC", "HW"] | None, typer.Option(case_sensitive=False, help="The order of the file's axes.")
]
Units = Annotated[Literal["0-255", "0-1", "raw"] | None, typer.Option(help="The file's units.")]

_ADVICE = {
    "fit_stats(..., mean_image=True)": "pixfeed stats --mean-image",
    "Use fit_stats": "Use pixfeed stats",
    " both here and to load_stats": " both here and when reading it",
    "pass format=": "pass --format",
}
_ARGUMENT = re.compile(r"""(?<!\S)(order|layout|units)=["']([\w-]+)["']""")
_CHOICE = re.compile(r'(?<= or )"([\w-]+)"')


@contextmanager
def advice_as_options(prefix: str = "") -> Iterator[None]:
    """In an error, `order="RGB"` becomes `--PREFIXorder RGB`."""
    try:
        yield
    except (DataError, ValueError) as error:
        message = _CHOICE.sub(r"\1", _ARGUMENT.sub(rf"--{prefix}\1 \2", str(error)))
        for python, command in _ADVICE.items():
            message = message.replace(python, command)
        raise type(error)(message) from error
