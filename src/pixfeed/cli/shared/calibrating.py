"""What `calibrate` and `quantize` share."""

from typing import Annotated, Literal

import typer

import pixfeed as pf
from pixfeed.cli.shared.output import note
from pixfeed.cli.shared.recipes import load_recipe

Method = Annotated[
    Literal["minmax", "percentile"] | None,
    typer.Option("--method", help="A tensor's range: its extremes (the default), or all but the rarest values."),
]
QuantizeHead = Annotated[
    bool,
    typer.Option("--quantize-head", help="Also round what follows the last layers. It zeroes a detector's scores."),
]
ForEval = Annotated[bool, typer.Option("--for-eval", help="Take the fixed counterpart of a training recipe.")]


def fixed_recipe(name: str, for_eval: bool) -> pf.Recipe:
    recipe = load_recipe(name)
    if not recipe.is_random:
        return recipe
    if not for_eval:
        raise ValueError(
            f"Calibration must see what inference sees, but {name} has random steps. "
            "Name the recipe that inference uses, or pass --for-eval if that is this one's for_eval()"
        )
    note(f"Using {(fixed := recipe.for_eval())!r}")
    return fixed
