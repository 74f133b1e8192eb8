import itertools
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import ROOT, encode, texture

import pixfeed as pf
from pixfeed.cli import measuring


@pytest.fixture(autouse=True)
def _clock(monkeypatch):
    """Each look at the clock takes 0.01 s, so that the amount of work does not depend on the machine."""
    monkeypatch.setattr(measuring, "perf_counter", itertools.count(0, 0.01).__next__)


def test_a_tiny_data_set(run):
    for number in range(4):
        Path(f"photos/train/cat/{number}.jpg").write_bytes(encode(texture(40, 50), "GIF"))
    result = run("bench", "photos/train", "--seconds", 2, "--threads", 1, "--json").json
    assert result["images"] == result["images_measured"] == result["first_epoch"]["images"] == 8
    assert result["batch_shape"] == [8, 3, 224, 224] and result["threads"] == 1
    assert result["fast_path_share"] == pytest.approx(0.5, abs=0.05)
    later = result["later_epochs"]
    assert later["images"] > 8 and later["images_per_second"] == pytest.approx(later["images"] / later["seconds"])
    assert later["thread_seconds"]["pillow"] > 0 and result["peak_memory_mb"] > 10
    assert any("rough" in note for note in result["notes"]) and any("two full" in note for note in result["notes"])


def test_a_huge_data_set_is_cut_short(run):
    Path("many.txt").write_text("photo.jpg 0\n" * 100_000)
    result = run("bench", "many.txt", "--seconds", 0.3, "-b", 4, "--json").json
    assert result["images"] == 100_000 and 4 <= result["images_measured"] <= 44
    assert result["fast_path_share"] == 1 and any("cut short" in note for note in result["notes"])


def test_the_table_for_an_array(run):
    np.save("images.npy", np.zeros((4, 8, 8, 3), np.uint8))
    out = run("bench", "images.npy", "--seconds", 0.1, "-r", "imagenet-eval").out
    assert all(words in out for words in ("4×3×224×224 float32", "images/s", "nothing to decode", "reading"))


def test_a_bad_file(run):
    Path("photos/val/cat/2.jpg").write_bytes(b"")
    assert "cat/2.jpg" in run("bench", "photos/val").error
    result = run("bench", "photos/val", "--on-error", "skip", "--seconds", 0.1, "--json").json
    assert (result["first_epoch"]["images"], result["images_measured"], len(result["skipped"])) == (7, 8, 1)


def test_the_demo(tmp_path):
    out = subprocess.check_output([sys.executable, ROOT / "examples/demo.py"], cwd=tmp_path, encoding="utf-8")
    assert "images/s" in out and "100.0% of the files" in out
    assert (tmp_path / "demo.png").read_bytes().startswith(b"\x89PNG")


def test_results_of_different_sizes_need_pad(run):
    for name, size in ("wide.jpg", (8, 16)), ("tall.jpg", (24, 8)):
        Path(name).write_bytes(encode(texture(*size)))
    pf.Recipe().save("whole.json")
    line = "bench", "wide.jpg", "tall.jpg", "--recipe", "whole.json", "--seconds", 0.1, "--json"
    assert run(*line).error.endswith("pass --pad")
    assert run(*line, "--pad").json["batch_shape"] == [2, 3, 24, 16]
