"""pixfeed quantize"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

import pixfeed as pf
from pixfeed.cli.shared.calibrating import ForEval, Method, QuantizeHead, fixed_recipe
from pixfeed.cli.shared.data import Data, OnError, Seed, Threads, takes_data
from pixfeed.cli.shared.output import Force, Json, note, print_json, print_table, progress, refuse_to_replace, say
from pixfeed.cli.shared.recipes import RecipeName
from pixfeed.sources.wording import counted

if TYPE_CHECKING:
    from pixfeed.calibration import Comparison

COUNT, FEWEST_BY_DEFAULT, CALIBRATED_SHARE, CHECKED = 500, 100, 0.8, 250
POOR_SNR_DB, POOR_TOP1 = 10, 0.9


@takes_data
def quantize(
    model: Annotated[Path, typer.Argument(metavar="MODEL", help="The float model, in ONNX.")],
    data: Data,
    recipe: RecipeName,
    out: Annotated[
        Path, typer.Option("--out", "--output", "-o", metavar="FILE", help="Where the quantised model goes.")
    ],
    count: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Images to calibrate on: 500, or 4/5 of a smaller set.")
    ] = None,
    check: Annotated[
        int, typer.Option(metavar="N", min=0, help="At most so many other images to compare the models on.")
    ] = CHECKED,
    target: Annotated[
        Literal["cpu", "tensorrt"], typer.Option(help="tensorrt gives symmetric INT8 with float biases.")
    ] = "cpu",
    method: Method = None,
    exclude: Annotated[
        list[str] | None,
        typer.Option(metavar="NODE", help="A node's name, pattern or type to keep in float. May be repeated."),
    ] = None,
    quantize_head: QuantizeHead = False,
    reduce_range: Annotated[
        bool | None,
        typer.Option(
            "--reduce-range/--full-range", help="7-bit weights, for x86 without VNNI. By default, as this CPU needs."
        ),
    ] = None,
    for_eval: ForEval = False,
    seed: Seed = 0,
    on_error: OnError = "raise",
    threads: Threads = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Quantise an ONNX model to INT8, and measure the loss.

    \b
    Examples:
      pixfeed quantize resnet.onnx photos/train --recipe imagenet-eval --out resnet-int8.onnx
      pixfeed quantize yolo.onnx photos --recipe yolo --target tensorrt --exclude '/model.0/*' --out yolo-int8.onnx
    """
    from pixfeed import calibration as int8
    from pixfeed.calibration.onnx.ranges import DEFAULT_METHOD

    refuse_to_replace(out, force)
    fixed, entry, source = fixed_recipe(recipe, for_eval), int8.model_input(model), data.open(needs_labels=False)
    count = count or _default_count(len(source), entry.batch_size, bool(check))
    images = pf.Calibration(
        source, fixed, count=count, batch_size=entry.batch_size, seed=seed, threads=threads, on_error=on_error
    )
    if check and len(source) - count < entry.batch_size:
        raise ValueError(
            f"Calibrating on {count:,} of {counted(len(source), 'image')} leaves no batch to compare the models on. "
            "Lower --count, or pass --check 0"
        )
    if others := images.held_out(at_most=max(check, entry.batch_size)) if check else None:
        entry.check(others)
    with progress("Calibrating", count) as advance:
        done = int8.quantize(
            model,
            images,
            out,
            target=target,
            method=method or DEFAULT_METHOD,
            exclude=exclude or (),
            quantize_head=quantize_head,
            reduce_range=reduce_range,
            progress=advance,
        )
    comparison = None
    if others:
        with progress("Comparing", others.count) as advance:
            comparison = int8.compare(model, out, others, threads=threads, progress=advance)
    if as_json:
        figures = {"out": out, "target": target, "count": count, **asdict(done)}
        print_json(figures | {"comparison": comparison and asdict(comparison)})
    else:
        kept = f", {counted(len(done.in_float), 'node')} kept in float" * bool(done.in_float)
        layers = f"{counted(done.layers, 'layer')} with {done.weight_bits}-bit weights"
        say(f"Wrote {out}: {layers}{kept}, from {counted(count, 'image')}")
        if comparison:
            _report(comparison, target)
    for found in comparison.outputs if comparison else ():
        if found.snr_db < POOR_SNR_DB if found.top1 is None else found.top1 < POOR_TOP1:
            note(f"warning: {found.output} follows the float model poorly. Try another --method, or --exclude layers.")


def _default_count(total: int, batch_size: int, checks: bool) -> int:
    count = min(COUNT, int(total * CALIBRATED_SHARE) if checks else total)
    if count < FEWEST_BY_DEFAULT:
        raise ValueError(
            f"The data has {counted(total, 'image')}, too few to calibrate well: {COUNT} are advised. "
            "Add images, or name a smaller --count"
        )
    return max(count - count % batch_size, batch_size)


def _report(comparison: Comparison, target: str) -> None:
    say()
    say(f"On {counted(comparison.images, 'image')} that did not calibrate:")
    rows = [
        (
            found.output + f" ({found.part})" * (found.part != "all"),
            f"{found.cosine:.4f}",
            f"{found.snr_db:.1f} dB",
            f"{found.max_error:.3g}",
            "" if found.top1 is None else f"{found.top1:.1%}",
            f"another shape in {counted(found.unlike_shapes, 'batch', 'batches')}" * bool(found.unlike_shapes),
        )
        for found in comparison.outputs
    ]
    print_table(rows, ["Output", "Cosine", "Signal/error", "Largest error", "Same top-1", ""])
    say()
    costs = {"float": comparison.float, "INT8": comparison.quantized}
    print_table(
        [(name, f"{cost.bytes / 1e6:.3g} MB", f"{cost.ms_per_image:.3g} ms") for name, cost in costs.items()],
        ["Model", "Size", "Per image"],
    )
    if target == "tensorrt":
        say("These times are ONNX Runtime's on this CPU, and say nothing of TensorRT's.")
