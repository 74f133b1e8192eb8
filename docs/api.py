"""Writes docs/api.md from the signatures and docstrings. It needs the `ray` extra."""

import ast
import inspect
import pkgutil
import re
import textwrap
from annotationlib import Format
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from pathlib import Path
from typing import Any

import pixfeed as pf
from pixfeed.recipe.step import Step

PAGE = Path(__file__).with_suffix(".md")
WIDTH = 116
INTRODUCTION = """# API reference

Every public name. `pf` is `pixfeed`. Bad data raises `pf.DataError`, and a bad argument `TypeError` or `ValueError`.
`python docs/api.py` writes this page from the source."""
MODULES = {  # with the page that explains each
    "calibration": "calibration.md",
    "integrations.ray": "ray.md",
    "compat.caffe": "caffe.md",
    "compat.dataload": "dataload.md",
    "compat.mxnet": "mxnet.md",
    "compat.singa": "singa.md",
    "compat.tkdnn": "tkdnn.md",
}
RESULTS = (
    "loader.batch:Skipped",
    "loader.profile:Profile",
    "rendering.prepared:Prepared",
    "previewing.preview:Preview",
    "packing.packing:Packed",
    "checking.report:Report",
    "checking.report:Findings",
    "sources.base:Ignored",
)
INTERNAL = {  # What only other parts of pixfeed use.
    "BaseRecipe": "branches channel_count check_.* decoding mixes output_size plan shape trunks view_recipes",
    "Findings": "add",
    "Ignored": "plus",
    "Loader": "order",
    "ModelInput": "of",
    "Profile": "of",
    "Source": "annotations backing block_bytes blocks digest frame locate lookahead prefetch release sample set_boxes",
}


def call(name: str, value: Any) -> str:
    """How it is called, without the types."""
    signature = inspect.signature(value, annotation_format=Format.STRING)
    parameters = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return name + re.sub(r"<function (\w+) at \w+>", r"\1", str(inspect.Signature(parameters)))


def declared(kind: type) -> dict[str, str]:
    """A class's annotated attributes, and the string that follows each. Python itself drops those."""
    [definition] = ast.parse(inspect.getsource(kind)).body
    return {
        node.target.id: ast.get_docstring(ast.Module([after])) or ""
        for node, after in pairwise([*definition.body, ast.Pass()])
        if isinstance(node, ast.AnnAssign)
    }


def members(kind: type) -> Iterator[str]:
    lines = {}
    for owner in (owner for owner in kind.__mro__ if owner.__module__.startswith("pixfeed.")):
        own = {name: (name, text) for name, text in declared(owner).items()}
        for name, member in vars(owner).items():
            if isinstance(member, property | cached_property):
                own[name] = name, inspect.getdoc(member)
            elif inspect.isfunction(member) or isinstance(member, staticmethod | classmethod):
                own[name] = call(name, getattr(owner, name)), getattr(owner, name).__doc__
        hidden = "|".join(["_(?!_call__|_getitem__).*", "[A-Z]+", *INTERNAL.get(owner.__name__, "").split()])
        lines |= {name: line for name, line in own.items() if name not in lines and not re.fullmatch(hidden, name)}
    if described := [f"| `{form}` | {' '.join(text.split())} |" for form, text in lines.values() if text]:
        yield "\n".join(["| Member | Meaning |", "|---|---|", *described])
    if plain := [f"`{form}`" for form, text in lines.values() if not text]:
        yield f"{'Also' if described else 'It has'} {', '.join(plain)}."


def entry(name: str, value: Any, is_called: bool) -> Iterator[str]:
    yield f"### `{name}`"
    if not callable(value):
        yield f"`{value!r}`"
        return
    if value.__name__ != name.rpartition(".")[2]:
        yield f"Another name for `{value.__name__}`."
        return
    if is_called and (inspect.isfunction(value) or inspect.isfunction(value.__init__)):
        yield f"```py\n{textwrap.fill(call(name, value), WIDTH, subsequent_indent='    ')}\n```"
    if not (text := inspect.getdoc(value) or "").startswith(f"{value.__name__}("):  # which dataclasses make up
        yield re.sub(r"^    (\w+):", r"- `\1`:", text.replace("Args:\n", ""), flags=re.MULTILINE)
    if inspect.isclass(value) and not issubclass(value, Step):
        yield from members(value)


def sections() -> Iterator[tuple[str, str, dict[str, Any]]]:
    """Each one's title, its first words, and its names."""
    names = {f"pf.{name}": getattr(pf, name) for name in pf.__all__}
    steps = {name: value for name, value in names.items() if inspect.isclass(value) and issubclass(value, Step)}
    yield "Functions", "", {name: value for name, value in names.items() if inspect.isfunction(value)}
    yield "Classes", "", {name: value for name, value in names.items() if inspect.isclass(value) and name not in steps}
    yield "Steps", "These go into [a recipe](recipes.md).", steps
    results = [pkgutil.resolve_name(f"pixfeed.{place}") for place in RESULTS]
    yield "Results", "The names above return these.", {kind.__name__: kind for kind in results}
    for place, topic in MODULES.items():
        module, short = pkgutil.resolve_name(f"pixfeed.{place}"), place.rpartition(".")[2]
        own = {f"{short}.{name}": getattr(module, name) for name in module.__all__}
        new = {name: value for name, value in own.items() if value not in names.values()}
        yield f"`{module.__name__}`", f"See [{topic}]({topic}) for its use.", new


def page() -> str:
    index, body = ["| Section | Names |", "|---|---|"], []
    for title, words, names in sections():
        links = (f"[{name.rpartition('.')[2]}](#{name.replace('.', '').lower()})" for name in names)
        index.append(f"| {title} | {', '.join(links)} |")
        body += [f"## {title}", words]
        for name, value in names.items():
            body += entry(name, value, is_called=title != "Results" and value not in (pf.Batch, pf.Sample))
    return "\n\n".join(filter(None, [INTRODUCTION, "\n".join(index), *body])) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
