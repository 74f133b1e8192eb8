"""Finds a network's input layer."""

from collections.abc import Iterable
from typing import Any

from pixfeed.compat.caffe.images import Data, ImageData
from pixfeed.compat.caffe.layer import Layer
from pixfeed.compat.caffe.settings import checked_phase
from pixfeed.compat.caffe.windows import WindowData
from pixfeed.compat.parameters import check_names
from pixfeed.errors import DataError
from pixfeed.formats.binary import FilePath
from pixfeed.formats.caffe_text import Entry, read_prototxt
from pixfeed.loader.cpus import checked_threads
from pixfeed.recipe import arguments
from pixfeed.sources.wording import some

# By type, in lower case and without the underscores of the first layer format.
_LAYERS: dict[str, tuple[Any, str]] = {
    "data": (Data, "data_param"),
    "imagedata": (ImageData, "image_data_param"),
    "windowdata": (WindowData, "window_data_param"),
}
_REPEATED = ("top", "bottom", "include", "exclude", "loss_weight", "param", "mean_value", "stage", "not_stage")
_OF_ANY_LAYER = ("name", "type", "phase", "top", "bottom", "include", "exclude", "loss_weight", "param")
_OF_A_RULE = ("phase", "min_level", "max_level", "stage", "not_stage")


def from_prototxt(
    path: FilePath,
    phase: str | int = "TRAIN",
    *,
    name: str | None = None,
    stages: Iterable[str] = (),
    level: int | None = None,
    seed: int = 0,
    threads: int | None = None,
) -> Layer:
    """The Data, ImageData or WindowData layer that a network has in `phase`. `name` chooses among several.

    `stages` and `level` are those of `caffe.Net`. Paths in the file start at the working folder, as in Caffe.
    """
    phase, entries = checked_phase(phase), read_prototxt(path)
    arguments.seed(seed)
    checked_threads(threads)
    stages, found = {stages} if isinstance(stages, str) else set(stages), list[tuple[int, dict[str, Any]]]()
    line = 1
    try:
        for entry in (entry for entry in entries if entry.name == "state"):
            line, state = entry.line, _as_dict(entry)
            stages, level = stages.union(state.get("stage", ())), state.get("level") if level is None else level
        for entry in filter(_is_input, entries):
            line, layer = entry.line, _as_dict(entry)
            check_names("The layer", layer, (*_OF_ANY_LAYER, "transform_param", _LAYERS[_kind(layer["type"])][1]))
            if _is_included(layer, phase, stages, level or 0):
                found.append((line, layer))
        line, layer = _only(path, found, name, phase, entries)
        make, section = _LAYERS[_kind(layer["type"])]
        phases = () if make is WindowData else (layer.get("phase", phase),)
        made: Layer = make(layer.get(section, {}), layer.get("transform_param"), *phases, seed=seed, threads=threads)
    except (TypeError, ValueError) as error:
        raise DataError(
            f"{path}, in the block from line {line}: {str(error).rstrip('.')}.".replace("?.", "?")
        ) from None
    return made


def _kind(type: Any) -> str:
    return str(type).lower().replace("_", "")


def _is_input(entry: Entry) -> bool:
    inner = entry.value if entry.name in ("layer", "layers") and isinstance(entry.value, list) else ()
    return any(field.name == "type" and _kind(field.value) in _LAYERS for field in inner)


def _as_dict(block: Entry) -> dict[str, Any]:
    if not isinstance(block.value, list):
        raise TypeError(f"{block.name} must be a block in braces")
    fields: dict[str, Any] = {}
    for entry in block.value:
        is_block = isinstance(entry.value, list) or entry.name in ("include", "exclude")
        value = _as_dict(entry) if is_block else entry.value
        if entry.name in _REPEATED:
            fields.setdefault(entry.name, []).append(value)
        elif entry.name in fields:
            raise ValueError(f"{entry.name} is given again on line {entry.line}")
        else:
            fields[entry.name] = value
    return fields


def _is_included(layer: dict[str, Any], phase: str, stages: set[str], level: int) -> bool:
    def holds(rule: dict[str, Any]) -> bool:
        check_names("A rule", rule, _OF_A_RULE)
        return bool(
            checked_phase(rule.get("phase", phase)) == phase
            and rule.get("min_level", level) <= level <= rule.get("max_level", level)
            and stages.issuperset(rule.get("stage", ()))
            and stages.isdisjoint(rule.get("not_stage", ()))
        )

    if "include" in layer and "exclude" in layer:
        raise ValueError("A layer has include or exclude rules, not both")
    return any(map(holds, layer["include"])) if "include" in layer else not any(map(holds, layer.get("exclude", ())))


def _only(
    path: FilePath, found: list[tuple[int, dict[str, Any]]], name: str | None, phase: str, entries: list[Entry]
) -> tuple[int, dict[str, Any]]:
    chosen = [(line, layer) for line, layer in found if name in (None, layer.get("name"))]
    if len(chosen) == 1:
        return chosen[0]
    if found:
        names = some([layer.get("name", "") for _, layer in found])
        raise DataError(f"{path} has these input layers in the phase {phase}: {names}. Choose one with name=.")
    if net := next((entry for entry in entries if entry.name in ("net", "train_net")), None):
        raise DataError(f"{path} is a solver. Give the network that it names, {net.value!r:.200}.")
    raise DataError(
        f"{path} has no Data, ImageData or WindowData layer in the phase {phase}. "
        "Give the network that was trained, and the stages= that its rules ask for."
    )
