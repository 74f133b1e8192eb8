"""Says what to write in place of a torchvision transform. It reads the transform's attributes, and imports nothing."""

from collections.abc import Iterator
from inspect import signature
from typing import Any

from pixfeed.recipe.normalize import Normalize

_SCALING = ("ToTensor", "ToDtype", "ConvertImageDtype")
_NEEDLESS = (*_SCALING, "ToImage", "PILToTensor", "ToPILImage", "ToPureTensor", "RGB", "Identity")


def is_transform(value: Any) -> bool:
    return any(kind.__module__.startswith("torchvision.transforms") for kind in type(value).__mro__)


def advice(transform: Any) -> str:
    """A sentence with code that can be pasted."""
    if (name := type(transform).__name__) in _NEEDLESS:
        return f'Leave {name} out: pf.Normalize scales to 0–1 itself, and Loader(to="torch") gives tensors'
    parts = list(_flattened(transform))
    names = [type(part).__name__ for part in parts]
    written = [(name, _written(part)) for name, part in zip(names, parts, strict=True) if name not in _NEEDLESS]
    steps, lacking = [code for _, code in written if code], [name for name, code in written if not code]
    if "Normalize" not in names and any(_scales(part) for part in parts):
        steps.append("pf.Normalize()")
    code = f"pf.Recipe({', '.join(steps)})" if name == "Compose" else "".join(steps)
    if not lacking:
        return f"Write {code}"
    others = f". For the rest, write {code}" if steps else ". The steps are listed in docs/recipes.md"
    return f"pixfeed has no step like this {' or '.join(lacking)}, so apply that to the batch's tensors{others}"


def _flattened(transform: Any) -> Iterator[Any]:
    if type(transform).__name__ == "Compose":
        for part in transform.transforms:
            yield from _flattened(part)
    else:
        yield transform


def _scales(transform: Any) -> bool:
    return type(transform).__name__ in _SCALING and getattr(transform, "scale", True)


def _written(transform: Any) -> str | None:
    from pixfeed.recipe.files import STEPS

    kind = type(transform)
    if not kind.__module__.startswith("torchvision.") or not (step := STEPS.get(kind.__name__)):
        return None
    given = {name: getattr(transform, name) for name in signature(step).parameters if hasattr(transform, name)}
    if kind.__name__ == "RandomCrop" and ".v2." in kind.__module__ and given.get("padding"):
        left, right, top, bottom = given["padding"]
        given["padding"] = left if left == right == top == bottom else (left, top, right, bottom)
    if given.get("antialias", True) is None:  # which means True for Pillow's images
        del given["antialias"]
    if kind.__name__ == "RandomErasing" and given["value"] is None:
        given["value"] = "random"
    if kind.__name__ == "RandomSolarize" and 0 < given["threshold"] < 1:  # for floats from 0 to 1
        given["threshold"] *= 255
    if "transforms" in given:
        inner = [_written(part) for part in given["transforms"]]
        return f"pf.{kind.__name__}([{', '.join(map(str, inner))}], p={given['p']!r})" if all(inner) else None
    try:
        if step is Normalize and max(given["mean"]) > 1:
            given["scale"] = 1
        return f"pf.{step(**given)!r}"
    except TypeError, ValueError:
        return None
