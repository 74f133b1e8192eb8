"""Keeps the README and the docs true. A page's examples run top to bottom, in a folder and a namespace of its own."""

import re
import runpy
import shlex
import sys
import textwrap
from types import ModuleType

import pytest
from support import ROOT, write_photos

from pixfeed.cli import main
from pixfeed.cli.commands import COMMANDS

DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]
BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
NEEDS = {"calibration.md": "onnxruntime", "ray.md": "ray"}  # They come late to each new Python.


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


def prose(page):
    return BLOCK.sub("", page.read_text(encoding="utf-8"))


def anchors(page):
    """As GitHub makes them of headings."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "benchmarks" / "README.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r'(?:\]\(|src=")(?!https?:)([^)#"\s]*)#?([^)"\s]*)', prose(page)):
        target = page.parent / (name or page.name)
        assert target.exists()
        assert not anchor or anchor in anchors(target), f"{target.name} has no heading for #{anchor}"


def test_the_map_names_files_that_exist_and_every_part():
    package = ROOT / "src" / "pixfeed"
    named = {package / name for name in re.findall(r"`([\w/]+(?:/|\.py))`", prose(DOCS / "architecture.md"))}
    assert [path for path in named if not path.exists()] == []
    assert {path for path in package.glob("[a-z]*") if path.suffix != ".typed"} <= named


def test_the_api_reference_is_up_to_date():
    pytest.importorskip("ray")
    written = runpy.run_path(str(DOCS / "api.py"))["page"]()
    assert (DOCS / "api.md").read_text(encoding="utf-8") == written, "Run python docs/api.py"


def test_the_readme_shows_the_published_figures():
    script = runpy.run_path(str(DOCS / "chart.py"))
    files = [path.read_text(encoding="utf-8") for path in (DOCS / "images" / "speed.svg", PAGES[0])]
    assert files == [script["chart"](), script["readme"]()], "Run python docs/chart.py"


def test_readme_lists_every_page():
    readme = PAGES[0].read_text(encoding="utf-8")
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


def test_every_command_has_an_example_that_runs():
    shown = {
        line[0] for page in PAGES for kind, code, _ in blocks(page) if kind == "sh" for line in command_lines(code)
    }
    assert set(COMMANDS) - shown == set()
