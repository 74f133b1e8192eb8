"""pixfeed pack"""

from dataclasses import asdict
from typing import Annotated

import typer

import pixfeed as pf
from pixfeed.cli.shared.data import Data, OnError, Seed, Threads, takes_data
from pixfeed.cli.shared.output import Force, Json, counting, note, print_json, say
from pixfeed.sources.wording import counted

SHOWN = 10


@takes_data
def pack(
    data: Data,
    out: Annotated[str, typer.Argument(metavar="OUT", help="A .rec file, a .tar file, or a folder for tar shards.")],
    max_side: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Shrink images whose longer side is above N pixels.")
    ] = None,
    quality: Annotated[int | None, typer.Option(metavar="N", help="The JPEG quality of those (95).")] = None,
    shard_mb: Annotated[int | None, typer.Option(metavar="N", min=1, help="A shard's size in MiB (1024).")] = None,
    shuffle: Annotated[bool, typer.Option("--shuffle", help="Store the samples in a random order.")] = False,
    seed: Seed = 0,
    on_error: OnError = "raise",
    threads: Threads = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write a data set as RecordIO or WebDataset tar shards.

    \b
    Examples:
      pixfeed pack photos/train train.rec
      pixfeed pack photos/train shards --max-side 512 --shuffle
    """
    source = data.open()
    try:
        with counting("Packing", len(source)) as show:
            packed = pf.pack(
                source,
                out,
                max_side=max_side,
                quality=quality,
                shard_bytes=shard_mb and shard_mb << 20,
                shuffle=shuffle,
                seed=seed,
                overwrite=force,
                on_error=on_error,
                threads=threads,
                progress=show,
            )
    except FileExistsError as error:
        raise FileExistsError(str(error).replace("pass overwrite=True", "pass --force")) from None
    size = sum(path.stat().st_size for path in packed.files)
    if as_json:
        print_json(asdict(packed) | {"bytes": size})
        return
    for skipped in packed.skipped[:SHOWN]:
        note(f"Skipped: {skipped}.")
    if packed.skipped:
        note(f"{counted(len(packed.skipped), 'image')} left out. --json lists them all.")
    if packed.too_deep:
        note(f"{counted(packed.too_deep, 'image')} with more than 8 bits a sample kept their size.")
    shrunk = f" ({packed.shrunk:,} shrunk)" if max_side else ""
    files = f"{counted(len(packed.files), 'file')}, {size / 1e6:,.1f} MB"
    say(f"Packed {counted(packed.count, 'image')}{shrunk} into {out}: {files}")
