"""`pixfeed bench`"""

from dataclasses import asdict
from time import perf_counter
from typing import Annotated

import typer

from pixfeed.cli.measuring import Measurement, Meter, Rate
from pixfeed.cli.shared.data import Data, OnError, Seed, Threads, takes_data
from pixfeed.cli.shared.output import Json, print_json, print_table, progress, say
from pixfeed.cli.shared.recipes import RecipeName, load_recipe
from pixfeed.errors import DataError
from pixfeed.sources.wording import counted

MAX_SECONDS = 86_400
STEADY_SECONDS = 0.1  # A shorter stretch mostly shows the threads starting.
STAGE_NAMES = {"rendering": "fast path and resampling", "pillow": "decoding with Pillow"}


@takes_data
def bench(
    data: Data,
    recipe: RecipeName = "imagenet-train",
    batch_size: Annotated[int, typer.Option("--batch-size", "-b", metavar="N", help="Images in a batch.")] = 64,
    pad: Annotated[bool, typer.Option("--pad", help="Pad images of different sizes to their batch's largest.")] = False,
    threads: Threads = None,
    seconds: Annotated[float, typer.Option(metavar="S", help="About how long to measure, at most.")] = 9,
    seed: Seed = 0,
    on_error: OnError = "raise",
    as_json: Json = False,
) -> None:
    """Measure how fast a loader turns this data into batches.

    \b
    Example:
      pixfeed bench photos/train --threads 2 --seconds 3
    """
    if not 0 < seconds <= MAX_SECONDS:
        raise typer.BadParameter(f"--seconds must be above 0 and at most {MAX_SECONDS:,}.")
    steps, began = load_recipe(recipe), perf_counter()
    source = data.open(needs_labels=False)
    open_seconds = perf_counter() - began
    with progress("Measuring", seconds) as advance:
        meter = Meter(
            seconds, advance, recipe=steps, batch_size=batch_size, pad=pad, threads=threads, on_error=on_error
        )
        try:
            result = meter.measure(source, seed)
        except DataError as error:
            raise type(error)(str(error).replace("pass pad=True", "pass --pad")) from error
    caveats = _caveats(result, len(source), batch_size)
    if as_json:
        given = {"images": len(source), "recipe": recipe, "open_seconds": open_seconds}
        print_json(given | asdict(result) | {"notes": caveats})
        return
    share = result.fast_path_share
    print_table(
        [
            ("Data", f"{counted(len(source), 'image')}, opened in {open_seconds:.2f} s"),
            ("Batches", f"{'×'.join(map(str, result.batch_shape))} {steps.dtype}, after {recipe}"),
            ("Threads", result.threads),
            ("First batch", f"after {result.first_batch_seconds:.2f} s"),
            ("First epoch", _rate(result.first_epoch)),
            ("Later epochs", _rate(result.later_epochs)),
            ("Peak memory", f"{result.peak_memory_mb:,.0f} MB"),
            ("Fast path", "nothing to decode" if share is None else f"{share:.1%} of the files"),
        ]
    )
    say()
    rates = result.first_epoch, result.later_epochs
    print_table(
        [
            (STAGE_NAMES.get(stage, stage), *(_share(rate, stage) for rate in rates))
            for stage in rates[0].thread_seconds
        ],
        header=("The threads' time", "First epoch", "Later epochs"),
    )
    for line in ["", *caveats] if caveats else ():
        say(line)


def _rate(rate: Rate) -> str:
    digits = 0 if rate.images_per_second >= 100 else 1
    return f"{rate.images_per_second:,.{digits}f} images/s ({rate.images:,} in {rate.seconds:.2g} s)"


def _share(rate: Rate, stage: str) -> str:
    total = sum(rate.thread_seconds.values())
    return f"{rate.thread_seconds[stage] / total:4.0%}" if total else "-"


def _caveats(result: Measurement, images: int, batch_size: int) -> list[str]:
    caveats = []
    if result.compiled:
        caveats.append("The wait for the first batch includes compiling, which happens once on a machine.")
    if result.images_measured < images:
        caveats.append(
            f"The first epoch was cut short, and later epochs repeat its {result.first_epoch.images:,} images from "
            "memory. Data that does not fit the page cache can be slower."
        )
    if min(result.first_epoch.seconds, result.later_epochs.seconds) < STEADY_SECONDS:
        caveats.append(f"A rate taken over less than {STEADY_SECONDS} s is rough: it includes starting the threads.")
    if images < 2 * batch_size:
        caveats.append("An epoch has under two full batches, so later epochs say little about a large data set.")
    if result.skipped:
        caveats.append(f"Skipped {len(result.skipped):,}. The first: {result.skipped[0]}.")
    return caveats
