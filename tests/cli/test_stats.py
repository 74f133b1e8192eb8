from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import pixfeed as pf


def test_json(run):
    values = []
    for path in Path("photos/train").rglob("*.jpg"):
        with Image.open(path) as image:
            values.append(np.asarray(image).reshape(-1, 3) / 255)
    result = run("stats", "photos/train", "--json").json
    assert (result["count"], result["skipped"], result["channels"]) == (8, 0, "RGB")
    assert result["mean"] == pytest.approx(np.concatenate(values).mean(axis=0), abs=1e-9)
    assert result["std"] == pytest.approx(np.concatenate(values).std(axis=0), abs=1e-9)


@pytest.mark.parametrize(("dtype", "channels"), [(np.uint8, "RGB"), (np.uint8, "BGR"), (np.float32, "RGB")])
def test_the_line_to_paste_normalises_the_data(run, dtype, channels):
    array = (np.random.default_rng(0).random((1, 9, 9, 3)) * (250, 50, 0) + 3).astype(dtype)
    np.save("a.npy", array)
    pf.Recipe(channels=channels).save("recipe.json")
    lines = run("stats", "a.npy", "--recipe", "recipe.json").out.splitlines()
    assert [line.split()[0] for line in lines[2:6]] == ["Channel", "red", "green", "blue"]
    image = pf.Recipe(eval(lines[-1]), channels=channels)(array[0])
    assert image.mean(axis=(1, 2)) == pytest.approx([0] * 3, abs=1e-4)
    assert sorted(image.std(axis=(1, 2))) == pytest.approx([0, 1, 1], abs=1e-4)


@pytest.mark.parametrize("name", ["a.npz", "a.binaryproto", "a.nd", "a.t7", "a.npy"])
def test_out(run, name):
    conventions = {"order": "BGR", "units": "0-255"} if name == "a.npy" else {}
    options = [f"--{option}={value}" for option, value in conventions.items()]
    assert run("stats", "photos/train", "--resize", "20x30", "--out", name, *options).status == 0
    saved = pf.load_stats(name, **conventions)
    assert saved.mean == pytest.approx(pf.fit_stats("photos/train", pf.Recipe(pf.Resize((20, 30)))).mean, abs=1e-6)
    assert np.shape(saved.mean_image) == ((3, 20, 30) if name in ("a.binaryproto", "a.nd") else ())
    assert "--force" in run("stats", "photos/train", "--out", name, *options).error


def test_plot_shows_the_data_and_changes_no_other_output(run):
    np.save("a.npy", np.full((3, 8, 8, 3), (200, 120, 10), np.uint8))
    assert run("stats", "a.npy", "--plot", "a.png", "--out", "a.npz").status == 0
    with Image.open("a.png") as picture:
        assert (256 * 256, (200, 120, 10)) in picture.getcolors(1 << 20)
    assert pf.load_stats("a.npz").mean_image is None
    assert run("stats", "photos/val", "--plot", "b.jpg", "--json").json == run("stats", "photos/val", "--json").json
    np.save("floats.npy", np.random.default_rng(0).normal(size=(2, 20, 21, 9)).astype(np.float32))
    assert run("stats", "floats.npy", "--plot", "c.png").status == 0
    assert Path("b.jpg").is_file() and Path("c.png").is_file()


def test_the_data_is_neither_added_to_nor_replaced(run):
    np.save("a.npy", np.ones((3, 8, 8), np.uint8))
    before = {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()}
    assert "become a sample" in run("stats", "photos/train", "--plot", "photos/train/cat/plot.png").error
    assert "become a sample" in run("stats", "photos/train", "--plot", "photos/train/cat/0.jpg", "--force").error
    assert "is the data" in run("stats", "a.npy", "--out", "./a.npy", "--units", "0-1", "--force").error
    assert {path: path.read_bytes() for path in Path().rglob("*.*") if path.is_file()} == before


def test_a_bad_file(run):
    Path("photos/train/cat/1.jpg").write_bytes(b"")
    assert "--on-error skip" in run("stats", "photos/train").error
    result = run("stats", "photos/train", "--on-error", "skip", "--json")
    assert (result.json["count"], result.json["skipped"]) == (7, 1)
    assert "1.jpg" in result.err


def test_samples_and_caches(run):
    assert run("stats", "photos/train", "--samples", 3, "--cache", "kept", "--json").json["count"] == 3
    assert len(list(Path("kept").glob("*.npz"))) == 1


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--out a.binaryproto", "--resize"),
        ("--out a.txt", "--format"),
        ("--out a.npy", "--units"),
        ("--out a.npy --units 0-1", "--order RGB or BGR"),
        ("--out no/a.npz", "no folder"),
        ("--order BGR", "--out"),
        ("--out a.npz --order BGR", "Leave --order out"),
        ("--seed 3", "--samples"),
        ("--resize 8x8 --mean-image", "--out or --plot"),
        ("--plot a.svg", ".png"),
        ("--resize 256", "256x256"),
        ("--resize 8x8 --recipe yolo", "not both"),
        ("--cache a --no-cache", "not both"),
    ],
)
def test_errors(run, options, remedy):
    assert remedy in run("stats", "photos/train", *options.split()).error


def test_one_image_is_singular(run):
    assert run("stats", "photo.jpg").out.startswith("1 image, ")
