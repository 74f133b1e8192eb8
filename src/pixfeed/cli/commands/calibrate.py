"""pixfeed calibrate"""

from pathlib import Path
from typing import Annotated, Any

import typer

import pixfeed as pf
from pixfeed.cli.shared.calibrating import ForEval, Method, QuantizeHead, fixed_recipe
from pixfeed.cli.shared.data import Data, OnError, Seed, Threads, takes_data
from pixfeed.cli.shared.output import Force, Json, print_json, progress, refuse_to_replace, say
from pixfeed.cli.shared.recipes import RecipeName
from pixfeed.sources.wording import counted

ARRAYS, TABLES = (".npy", ".npz"), (".table", ".cache", ".bin", ".txt")


@takes_data
def calibrate(
    data: Data,
    recipe: RecipeName,
    out: Annotated[
        Path,
        typer.Option("--out", "--output", "-o", metavar="FILE", help="A .npy or .npz of images, or TensorRT's .table."),
    ],
    count: Annotated[int, typer.Option(metavar="N", min=1, help="How many images.")] = 500,
    model: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The ONNX model, to check the recipe against. A table needs it.")
    ] = None,
    input_name: Annotated[
        str | None, typer.Option(metavar="NAME", help="The key in a .npz: by default the model's, or 'input'.")
    ] = None,
    tensorrt: Annotated[
        str | None, typer.Option(metavar="RELEASE", help="The TensorRT that will read the table, as in 10.3.0.")
    ] = None,
    method: Method = None,
    quantize_head: QuantizeHead = False,
    for_eval: ForEval = False,
    seed: Seed = 0,
    on_error: OnError = "raise",
    threads: Threads = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write calibration images, or TensorRT's table.

    \b
    Examples:
      pixfeed calibrate photos/train --recipe imagenet-eval --count 500 --out calib.npy
      pixfeed calibrate photos/train --recipe yolo --model yolo.onnx --tensorrt 10.3.0 --out yolo.table
    """
    from pixfeed.calibration import compute_table, model_input

    suffix = out.suffix.lower()
    given: dict[str, Any] = {"tensorrt": tensorrt, "method": method, "quantize_head": quantize_head}
    table_options = {name: value for name, value in given.items() if value}
    if suffix not in ARRAYS + TABLES:
        raise typer.BadParameter(f"--out must end in {' or '.join(ARRAYS)}, or for a table in {', '.join(TABLES)}.")
    if suffix in TABLES and model is None:
        raise typer.BadParameter("a table holds the ranges of one model. Give --model.")
    if suffix in ARRAYS and table_options:
        raise typer.BadParameter(f"--{min(table_options).replace('_', '-')} is for a table, and {out} is an array.")
    if input_name is not None and (suffix != ".npz" or model):
        raise typer.BadParameter("--input-name is for a .npz without --model.")
    refuse_to_replace(out, force)
    fixed, entry = fixed_recipe(recipe, for_eval), model and model_input(model)
    calibration = pf.Calibration(
        data.open(needs_labels=False),
        fixed,
        count=count,
        batch_size=entry.batch_size if entry else 1,
        seed=seed,
        input_name=entry.name if entry else input_name or "input",
        threads=threads,
        on_error=on_error,
    )
    figures: dict[str, Any] = {"out": out, "count": count}
    with progress("Calibrating", count) as advance:
        if model and suffix in TABLES:
            table = compute_table(model, calibration, out, progress=advance, **table_options)
            figures |= {"tensors": len(table.scales), "header": f"TRT-{table.version}-{table.algorithm}"}
            what = f"{figures['header']}, {counted(len(table.scales), 'scale')} from {counted(count, 'image')}"
        else:
            if entry:
                entry.check(calibration)
            calibration.save(out, progress=advance)
            (first,) = calibration.get_first().values()
            figures |= {"shape": (count, *first.shape[1:]), "dtype": fixed.dtype}
            what = f"{fixed.dtype} {figures['shape']}" + f" as {calibration.input_name!r}" * (suffix == ".npz")
    if as_json:
        print_json(figures)
    else:
        say(f"Wrote {out}: {what}")
