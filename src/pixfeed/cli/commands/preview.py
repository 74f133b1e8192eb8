"""`pixfeed preview`"""

import itertools
import os
import tempfile
from pathlib import Path
from typing import Annotated

import typer

import pixfeed as pf
from pixfeed.caching import cache_folder
from pixfeed.cli.shared.data import Data, OnError, Seed, takes_data
from pixfeed.cli.shared.output import note, progress, say
from pixfeed.cli.shared.recipes import RecipeName, load_recipe
from pixfeed.sources.wording import counted


@takes_data
def preview(
    data: Data,
    recipe: RecipeName = "imagenet-train",
    output: Annotated[
        Path | None,
        typer.Option(
            "--out", "--output", "-o", metavar="FILE", help="A .png or .jpg. By default preview.png, or a free name."
        ),
    ] = None,
    count: Annotated[int, typer.Option("--count", "-n", metavar="N", help="How many images to show.")] = 24,
    seed: Seed = 0,
    on_error: OnError = "raise",
    force: Annotated[bool, typer.Option("--force", help="Let --out replace an earlier preview.")] = False,
) -> None:
    """Draw what the model sees, with normalisation undone.

    \b
    Example:
      pixfeed preview photos/train --recipe imagenet-eval -o eval.png
    """
    from pixfeed.previewing.files import checked_format, would_be_a_sample

    if output is None:
        if force:
            raise typer.BadParameter("--force needs --out.")
        output = _free_name(_own_folder() if would_be_a_sample(Path("preview.png"), data.data) else Path())
    checked_format(output, data.data, force)
    steps, source = load_recipe(recipe), data.open(needs_labels=False)
    with progress("Drawing"):
        sheet = pf.preview(source, steps, count=count, seed=seed, on_error=on_error)
        sheet.save(output, overwrite=force)
    for skipped in sheet.skipped:
        note(f"skipped: {skipped}")
    say(f"Wrote {output}: {len(sheet.tiles):,} of {counted(len(source), 'image')}, after {recipe}")


def _own_folder() -> Path:
    folder = cache_folder("previews") or Path(tempfile.mkdtemp(prefix="pixfeed-"))
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def _free_name(folder: Path) -> Path:
    names = itertools.chain(["preview.png"], (f"preview-{number}.png" for number in itertools.count(2)))
    return next(folder / name for name in names if not os.path.lexists(folder / name))
