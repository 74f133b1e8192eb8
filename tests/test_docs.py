"""Runs the examples of the README and the docs: each page top to bottom, in a folder and a namespace of its own."""

import re
import shlex
import sys
import textwrap
from types import ModuleType

import pytest
from support import ROOT, write_photos

from pixfeed.cli import main
from pixfeed.cli.commands import COMMANDS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
NEEDS = {"calibration.md": "onnxruntime", "ray.md": "ray"}  # They come late to each new Python.
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    """Each fenced block's language, its code, and the number of lines above it."""
    text = page.read_text(encoding="utf-8")
    return [(m[2], textwrap.dedent(m[3]), text.count("\n", 0, m.start(3))) for m in BLOCK.finditer(text)]


def command_lines(code):
    lines = (line.removeprefix("$ ") for line in code.replace("\\\n", " ").splitlines())
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("pixfeed ")]


def has_examples(page):
    return any(language == "python" or (language == "sh" and command_lines(code)) for language, code, _ in blocks(page))


@pytest.mark.parametrize("page", [page for page in PAGES if has_examples(page)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch, request):
    if page.name in NEEDS:
        pytest.importorskip(NEEDS[page.name])
    if page.name == "ray.md":  # Or its examples would start a Ray that reports to other hosts.
        request.getfixturevalue("ray_cluster")
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path)
    module = ModuleType("example")  # Dataclasses and pickle look their module up.
    monkeypatch.setitem(sys.modules, module.__name__, module)
    for language, code, above in blocks(page):
        if language == "python":
            try:
                exec(compile("\n" * above + code, str(page), "exec"), vars(module))
            except ModuleNotFoundError as error:
                if error.name not in ("torch", "torchvision", "jax", "tensorflow", "ray"):
                    raise
                pytest.skip(f"the rest of the page, from line {above}, needs {error.name}")
        elif language == "sh":
            for arguments in command_lines(code):
                assert main(arguments) == 0, f"{page.name}, below line {above}: pixfeed {shlex.join(arguments)}"


@every_page
def test_links_lead_somewhere(page):
    prose = BLOCK.sub("", page.read_text(encoding="utf-8"))
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_every_command_has_an_example_that_runs():
    shown = {
        line[0] for page in PAGES for kind, code, _ in blocks(page) if kind == "sh" for line in command_lines(code)
    }
    assert set(COMMANDS) - shown == set()
