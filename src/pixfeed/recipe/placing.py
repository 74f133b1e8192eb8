"""Where in a recipe the steps that mix a batch, or make several views, may stand."""

from collections.abc import Sequence
from itertools import pairwise

from pixfeed.recipe.mosaic import mosaic_of
from pixfeed.recipe.step import Step


def check_places(steps: Sequence[Step]) -> None:
    for step, following in pairwise(steps):
        if step.mixes and not following.mixes:
            raise ValueError(f"{step} works on the finished batch. Put {following} before it")
    if mosaic_of(steps) and steps[-1].mixes:
        raise ValueError(f"{steps[-1]} mixes class labels, and a mosaic has none. Leave one of the two out")
    if not (forks := [number for number, step in enumerate(steps) if step.views]):
        return
    fork, name = steps[forks[0]], type(steps[forks[0]]).__name__
    if len(forks) > 1:
        raise ValueError(f"A recipe can make views only once. List them all in one Views, in place of {name}")
    if mosaic_of(steps):
        raise ValueError(f"A mosaic cannot have views. Leave out Mosaic or {name}")
    for step in steps[: forks[0]]:
        if step.makes_floats:
            raise ValueError(f"Views are made from 8-bit pixels. Put {step} after {name}")
    for step in (*(step for way in fork.views for step in way), *steps[forks[0] + 1 :]):
        if step.mixes:
            raise ValueError(f"{step} cannot mix the views of {name}. Leave one of the two out")
        if step.needs_boxes:
            raise ValueError(f"Boxes do not follow into views. Put {step} before {name}")
