from pathlib import Path

import numpy as np
import pytest

import pixfeed as pf


def test_draws_what_the_library_draws(run):
    recipe = pf.Recipe(pf.RandomResizedCrop(64), pf.Normalize(0.5, 0.25))
    recipe.save("recipe.json")
    result = run("preview", "photos/train", "-r", "recipe.json", "-n", 5, "--seed", 3)
    assert (result.status, result.err) == (0, "") and "preview.png: 5 of 8 images" in result.out
    expected = pf.preview(pf.open("photos/train"), recipe, count=5, seed=3).image
    np.testing.assert_array_equal(pf.decode("preview.png"), expected)


def test_replaces_nothing_unasked(run):
    Path("preview.png").write_bytes(b"mine")
    assert "preview-2.png" in run("preview", "photo.jpg").out
    assert "--force" in run("preview", "photo.jpg", "-o", "preview-2.png").error
    assert run("preview", "photo.jpg", "-o", "preview-2.png", "--force", "-r", "yolo").status == 0
    assert "never replaced" in run("preview", "photo.jpg", "-o", "preview.png", "--force").error
    assert Path("preview.png").read_bytes() == b"mine"


@pytest.mark.parametrize("data", [".", "**/*.*", "*"])
def test_adds_no_sample_to_the_data(run, monkeypatch, data):
    monkeypatch.chdir("photos/train")
    result = run("preview", data, "-n", 1)
    assert Path(result.out.removeprefix("Wrote ").partition(": ")[0]).is_file()
    assert "become a sample" in run("preview", data, "-o", "cat/sheet.png").error
    assert not list(Path().rglob("*.png"))


def test_a_pattern_leaves_other_folders_free(run):
    assert run("preview", "*.jpg", "-o", "photos/sheet.jpg").status == 0
    assert "become a sample" in run("preview", "*.jpg", "-o", "sheet.jpg").error


def test_a_bad_file(run):
    Path("photos/val/cat/2.jpg").write_bytes(b"")
    assert "--on-error skip" in run("preview", "photos/val").error
    assert not Path("preview.png").exists()
    result = run("preview", "photos/val", "--on-error", "skip")
    assert "7 of 8" in result.out and "cat/2.jpg" in result.err
