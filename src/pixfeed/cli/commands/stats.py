"""pixfeed stats"""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

import pixfeed as pf
from pixfeed.atomic import write_atomically
from pixfeed.cli.shared.data import Data, OnError, Seed, Threads, takes_data
from pixfeed.cli.shared.mean_files import Format, Layout, Order, Units, advice_as_options
from pixfeed.cli.shared.output import (
    Force,
    Json,
    counting,
    note,
    print_json,
    print_table,
    refuse_to_replace,
    say,
)
from pixfeed.cli.shared.recipes import OptionalRecipeName, load_recipe
from pixfeed.fitting.fitting import measured_recipe
from pixfeed.rendering.preparing import result_shape
from pixfeed.sources.wording import counted
from pixfeed.stats.files import format_to_write
from pixfeed.stats.values import BYTE_SCALE

PLOTTED_SIZE, PLOTTED_SAMPLES = (256, 256), 2000  # of the mean image that is drawn when sizes may vary


@takes_data
def stats(
    data: Data,
    recipe: OptionalRecipeName = None,
    resize: Annotated[str | None, typer.Option(metavar="HxW", help="Resize each image first, as in 256x256.")] = None,
    samples: Annotated[int | None, typer.Option(metavar="N", min=1, help="Measure N random images.")] = None,
    seed: Seed = 0,
    mean_image: Annotated[bool, typer.Option("--mean-image", help="Also average the images.")] = False,
    out: Annotated[
        Path | None,
        typer.Option("--out", "--output", "-o", metavar="FILE", help="Write a .npz, .binaryproto, .nd, .t7 or .npy."),
    ] = None,
    format: Format = None,
    order: Order = None,
    layout: Layout = None,
    units: Units = None,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw the histograms and the mean image.")] = None,
    cache: Annotated[str | None, typer.Option(metavar="FOLDER", help="Keep the cache here.")] = None,
    no_cache: Annotated[bool, typer.Option("--no-cache", help="Neither read nor write a cache.")] = False,
    on_error: OnError = "raise",
    threads: Threads = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Measure each channel's mean and std over all pixels.

    \b
    Examples:
      pixfeed stats photos/train
      pixfeed stats photos/train --recipe imagenet-train --plot stats.png
      pixfeed stats photos/train --resize 256x256 --out mean.binaryproto
    """
    if recipe is not None and resize is not None:
        raise typer.BadParameter("give --recipe or --resize, not both.")
    if cache is not None and no_cache:
        raise typer.BadParameter("give --cache or --no-cache, not both.")
    if seed and not (samples or plot):
        raise typer.BadParameter("--seed picks the images of --samples, and without it all are measured.")
    if mean_image and not (out or plot):
        raise typer.BadParameter("--mean-image needs --out or --plot, since the table has no place for it.")
    conventions = {"order": order, "layout": layout, "units": units}
    written = _checked_format(out, format, conventions)
    picture_format = plot and _picture_format(plot)
    _refuse_to_change(data.data, out, plot)
    for path in filter(None, (out, plot)):
        refuse_to_replace(path, force)
        if not path.expanduser().parent.is_dir():
            raise FileNotFoundError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    given, size = None if recipe is None else load_recipe(recipe), resize is not None and _size(resize)
    source = data.open(needs_labels=False)
    measured = measured_recipe(given, source)
    measured = _resized(measured, size) if size else measured
    fit = partial(_fit, source, seed=seed, cache=cache or not no_cache, on_error=on_error, threads=threads)
    has_image = mean_image or written in ("mxnet", "caffe")
    draws_image = bool(plot and result_shape(measured, source))
    found = fit(measured, samples, mean_image=has_image or draws_image, histogram=bool(plot))
    if plot and picture_format:
        few = min(samples or PLOTTED_SAMPLES, PLOTTED_SAMPLES)
        _draw(found, partial(fit, _resized(measured, PLOTTED_SIZE), few, mean_image=True), plot, picture_format)
    if out:
        with advice_as_options():
            (found if has_image else found.without_mean_image()).save(out, format=format, **conventions)
    _report(found, measured, min(samples or len(source), len(source)), as_json)
    for path in filter(None, (out, plot)):
        note(f"Wrote {path}")


def _checked_format(out: Path | None, format: str | None, conventions: dict[str, Any]) -> str | None:
    if out is None:
        if unused := [name for name, value in {"format": format, **conventions}.items() if value]:
            raise typer.BadParameter(f"--{unused[0]} describes the file of --out, and there is none.")
        return None
    with advice_as_options():
        format = format_to_write(out, format)
    if format == "pixfeed" and (unused := [name for name, value in conventions.items() if value]):
        raise typer.BadParameter(f"pixfeed's own format has one order, layout and units. Leave --{unused[0]} out.")
    if format == "npy" and not conventions["units"]:
        raise typer.BadParameter("a .npy records no units or order. Give --units, and for colour --order.")
    return format


def _refuse_to_change(origins: list[str], out: Path | None, plot: Path | None) -> None:
    from pixfeed.previewing.files import refuse_among_samples

    if plot:
        refuse_among_samples(plot, origins)
    if out and out.expanduser().resolve() in (Path(origin).expanduser().resolve() for origin in origins):
        raise ValueError(f"{out} is the data, which is never replaced. Choose another name.")


def _picture_format(path: Path) -> str:
    if (format := {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}.get(path.suffix.lower())) is None:
        raise typer.BadParameter(f"--plot writes a .png or a .jpg, got {path}.")
    return format


def _size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"(\d+) *[xX×,] *(\d+)", text.strip())):
        raise typer.BadParameter(f"--resize takes a height and a width, as in 256x256, got {text!r}.")
    return int(match[1]), int(match[2])


def _resized(recipe: pf.Recipe, size: tuple[int, int]) -> pf.Recipe:
    return pf.Recipe(*recipe.steps, pf.Resize(size), **recipe.options())


def _fit(source: pf.Source, recipe: pf.Recipe, samples: int | None, **options: Any) -> pf.Stats:
    with counting("Measuring", min(samples or len(source), len(source))) as show:
        try:
            return pf.fit_stats(source, recipe, samples=samples, progress=show, **options)
        except pf.DataError as error:
            remedy = "Give a recipe with a crop, Resize((h, w)) or Letterbox."
            raise type(error)(str(error).replace(remedy, "Give --resize HxW, or a --recipe that crops.")) from error


def _draw(found: pf.Stats, fit_resized: Callable[[], pf.Stats], path: Path, format: str) -> None:
    from pixfeed.stats.plotting import plot

    averaged = found if found.mean_image is not None else fit_resized()
    assert averaged.mean_image is not None
    _, height, width = averaged.mean_image.shape
    caption = "Mean image" if averaged is found else f"Mean of {averaged.count:,}, resized"
    with write_atomically(path) as file:
        plot(found, averaged.mean_image, f"{caption}: {height} x {width}").save(file, format)


def _report(found: pf.Stats, recipe: pf.Recipe, asked: int, as_json: bool) -> None:
    assert found.std is not None and found.count is not None
    if as_json:
        names = ("mean", "std", "count", "pixels", "channels", "scale")
        print_json({name: getattr(found, name) for name in names} | {"skipped": asked - found.count})
        return
    in_levels = found.scale == BYTE_SCALE
    steps = ", ".join(map(repr, recipe.steps)) or "at full size"
    say(f"{counted(found.count, 'image')}, {found.pixels:,} pixels, {steps}")
    say()
    rows = [
        (name, f"{mean:.6g}", f"{std:.6g}", *[f"{255 * mean:.3f}", f"{255 * std:.3f}"] * in_levels)
        for name, mean, std in zip(found.channel_names, found.mean, found.std, strict=True)
    ]
    print_table(rows, ["Channel", "Mean", "Std", *["Mean 0-255", "Std 0-255"] * in_levels])
    say()
    mean, std = (tuple(float(f"{value:.6g}") for value in a) for a in (found.mean, np.where(found.std, found.std, 1)))
    options = ", scale=1" * (not in_levels) + ', order="RGB"' * (recipe.channels == "BGR")
    say(f"pf.Normalize(mean={mean}, std={std}{options})")
