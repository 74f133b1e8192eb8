import json
import sys
import warnings
from pathlib import Path

import numpy as np
import pytest

import pixfeed as pf
from pixfeed.cli.commands import COMMANDS
from pixfeed.cli.shared.data import Data
from pixfeed.cli.shared.output import print_json, print_table, progress
from pixfeed.cli.shared.wording import in_command_terms


@pytest.fixture
def open_raising(monkeypatch):
    def patch(error):
        def fail(*_, **__):
            raise error

        monkeypatch.setattr(pf, "open", fail)

    return patch


@pytest.mark.parametrize("command", COMMANDS)
def test_every_command_is_listed_and_has_an_example(run, command):
    assert f"  {command} " in run().out
    result = run(command, "--help")
    assert result.status == 0 and f"  pixfeed {command} " in result.out.partition("Example")[2]


@pytest.mark.parametrize("kind", [pf.DataError, ValueError, TypeError, OSError, ImportError])
def test_an_error_is_one_line_of_text(run, open_raising, kind):
    open_raising(kind("a\nb \x1b[2J [red]pixfeed[all]"))
    result = run("bench", "photos")
    assert (result.status, result.out, result.error) == (1, "", r"pixfeed: error: a\nb \x1b[2J [red]pixfeed[all]")


def test_a_traceback_on_request(run, monkeypatch):
    monkeypatch.setenv("PIXFEED_TRACEBACK", "1")
    with pytest.raises(FileNotFoundError):
        run("bench", "nowhere")


def test_ctrl_c_is_quiet(run, open_raising):
    open_raising(KeyboardInterrupt())
    result = run("bench", "photos")
    assert (result.status, result.out, result.err) == (130, "", "")


@pytest.mark.filterwarnings("default")
def test_a_warning_is_one_line(run, monkeypatch):
    data = pf.open("photo.jpg")
    monkeypatch.setattr(pf, "open", lambda *_, **__: warnings.warn("careful", stacklevel=1) or data)
    assert run("preview", "photo.jpg").err == "pixfeed: warning: careful\n"


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("nothing", 2, "No such command"),
        ("bench", 2, "See pixfeed bench --help"),
        ("bench photos --seconds nan", 2, "--seconds"),
        ("bench photos --option x", 2, "NAME=VALUE"),
        ("bench photos --labels a --no-labels", 2, "two options set the labels"),
        ("bench photos/train --root photos", 1, "--root does not apply"),
        ("bench photos/train --classes cat", 1, "'dog' is not among the classes"),
        ("bench photos/train --recipe imagenet", 1, "imagenet-train, imagenet-eval, yolo"),
        ("bench photos/train --recipe photo.jpg", 1, "photo.jpg"),
        ("bench photos/train -b 0", 1, "at least 1"),
        ("bench nowhere", 1, "nowhere"),
    ],
)
def test_mistakes(run, arguments, status, words):
    result = run(*arguments.split())
    assert result.status == status and words in result.error


def test_remedies_name_options_and_paths_stay():
    assert in_command_terms("/a/labels=False/1.jpg: pass labels=False, or classes=.") == (
        "/a/labels=False/1.jpg: pass --no-labels, or --classes."
    )


def test_data_options(run):
    Path("pets.csv").write_text("note,file,breed,tags\nx,cat/0.jpg,tabby,a b\ny,dog/1.jpg,pug,b\n")
    table = {"data": ["pets.csv"], "root": "photos/val"}
    data = Data(**table, labels=["breed"], classes="tabby, pug").open()
    assert data.labels.tolist() == [0, 1] and data.key(1).endswith("photos/val/dog/1.jpg")
    data = Data(**table, labels=["3"], option=["label_separator= ", "path_column=1"]).open()
    assert data.labels.tolist() == [[1, 1], [0, 1]]
    assert len(Data(["photos/train", "photos/val"]).open()) == 16


def test_unclear_labels_stop_only_what_needs_them(run, capsys):
    with pytest.raises(pf.DataError, match="splits"):
        Data(["photos"]).open()
    assert Data(["photos"]).open(needs_labels=False).labels.tolist() == [-1] * 16
    assert "Taking all 16 images, without labels" in capsys.readouterr().err


def test_tables_keep_text_as_text(capsys):
    print_table([("[bold]猫", 1), ("a\x1b\udcff", 22)], header=("name", "n"))
    assert capsys.readouterr().out.splitlines() == ["name         n", "[bold]猫     1", r"a\x1b\udcff  22"]


def test_json_is_strict(capsys):
    print_json({"a": np.array([1, np.nan]), "b": (np.int64(2), Path("\x9b"))})
    out = capsys.readouterr().out
    assert out.isascii() and json.loads(out) == {"a": [1, None], "b": [2, "\x9b"]}


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_shows_only_on_a_terminal(capsys, monkeypatch, terminal):
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    monkeypatch.setenv("TERM", "xterm")
    with progress("[red]Work", 2) as advance:
        advance(1)
    out, err = capsys.readouterr()
    assert not out and ("[red]Work" in err) == terminal == bool(err)


def test_split_and_a_file_of_classes(run, tmp_path):
    (tmp_path / "names.txt").write_bytes(b"dog\r\nemu\r\ncat\r\n")
    found = run("check", "photos", "--split", "val", "--classes", "names.txt", "--json").json
    assert list(found["classes"].items()) == [("dog", 4), ("emu", 0), ("cat", 4)]
    assert "nemes.txt cannot be read" in run("check", "photos/val", "--classes", "nemes.txt").error
    (tmp_path / "names.txt").write_bytes(b"")
    assert "names.txt names no classes" in run("check", "photos/val", "--classes", "names.txt").error


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("pack photos/train", "Give DATA, and then OUT. See"),
        ("check photos --nothing", ". See pixfeed check --help"),
        ("check photos --split test", "--split 'test' does not name"),
        ("check photos/train --option clases=a", "Did you mean --classes?"),
        ("check photos/train --option path=a", "the path is DATA"),
        ("convert none.npz mean.nd", "none.npz: No such file or directory."),
    ],
)
def test_slips_are_explained_in_the_commands_terms(run, line, message):
    assert message in run(*line.split()).error


def test_a_columns_position_is_named_as_an_option(run, tmp_path):
    (tmp_path / "list.tsv").write_text("photo.jpg\tcat\t3\n")
    assert "as in --labels 1, or pass --no-labels" in run("pack", "list.tsv", "out.rec").error


def test_help_is_also_a_word(run):
    assert run("help", "stats") == run("stats", "--help") and "..." not in run("help").out.partition("Commands:")[2]
