from pathlib import Path

import numpy as np
import pytest
from calibration.models import RECIPE, classifier, detector

import pixfeed as pf
from pixfeed.calibration import Table

CALIBRATE = "calibrate", "photos/train", "--recipe", "recipe.json"
QUANTIZE = "quantize", "model.onnx", "photos/train", "--recipe", "recipe.json", "--out", "int8.onnx"


@pytest.fixture(autouse=True)
def _files(run):
    RECIPE.save("recipe.json")
    classifier("model.onnx", (2, 3, 32, 32))


def test_calibrate_writes_arrays(run):
    expected = np.concatenate(list(pf.Calibration("photos/train", RECIPE, count=6, seed=3).arrays()))
    figures = run(*CALIBRATE, "--count", 6, "--seed", 3, "--out", "a.npy", "--json").json
    assert figures == {"out": "a.npy", "count": 6, "shape": [6, 3, 32, 32], "dtype": "float32"}
    np.testing.assert_array_equal(np.load("a.npy"), expected)
    assert "as 'pixels'" in run(*CALIBRATE, "--count", 6, "--seed", 3, "-o", "a.npz", "--model", "model.onnx").out
    with np.load("a.npz") as archive:
        np.testing.assert_array_equal(archive["pixels"], expected)


def test_calibrate_writes_a_table(run):
    result = run(*CALIBRATE, "--count", 4, "--model", "model.onnx", "--tensorrt", "10.3.0", "-o", "a.table", "--json")
    assert result.json["header"] == "TRT-100300-EntropyCalibration2"
    assert len(Table.load("a.table").scales) == result.json["tensors"] and Path("a.table.fingerprint.json").exists()


def test_a_training_recipe_needs_for_eval(run):
    arguments = "calibrate", "photos/train", "-r", "imagenet-train", "--count", 2, "-o", "a.npy"
    assert "for_eval()" in run(*arguments).error
    assert "CenterCrop" in run(*arguments, "--for-eval").err and np.load("a.npy").shape == (2, 3, 224, 224)


def test_quantize_reports_on_other_images(run):
    figures = run(*QUANTIZE, "--count", 6, "--json").json
    comparison = figures["comparison"]
    assert (figures["count"], figures["layers"], comparison["images"]) == (6, 3, 2)
    assert comparison["outputs"][0]["cosine"] > 0.999
    assert comparison["quantized"]["bytes"] == Path("int8.onnx").stat().st_size
    assert "--force" in run(*QUANTIZE, "--count", 6).error
    again = run(*QUANTIZE, "--count", 8, "--check", 0, "--force", "--exclude", "/stem/*", "--json").json
    assert (again["layers"], again["comparison"]) == (2, None)


def test_the_comparison_gets_at_least_one_batch(run):
    assert run(*QUANTIZE, "--count", 4, "--check", 1, "--json").json["comparison"]["images"] == 2


def test_quantize_tells_scores_from_boxes_and_warns_of_ruined_ones(run):
    detector("model.onnx")
    result = run(*QUANTIZE, "--count", 6, "--target", "tensorrt")
    assert "found (scores)" in result.out and "found (boxes)" in result.out and not result.err
    assert "found follows the float model poorly" in run(*QUANTIZE, "--count", 6, "--force", "--quantize-head").err


def test_skipping_keeps_the_count(run):
    Path("photos/train/cat/0.jpg").write_bytes(b"no image")
    assert "--on-error skip" in run(*QUANTIZE, "--count", 4).error and not Path("int8.onnx").exists()
    assert run(*QUANTIZE, "--count", 4, "--on-error", "skip", "--json").json["comparison"]["images"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((*CALIBRATE, "-o", "a.npy"), "8 images, too few for a count of 500"),
        ((*CALIBRATE, "-o", "a.csv"), "must end in .npy or .npz"),
        ((*CALIBRATE, "-o", "a.table"), "Give --model"),
        ((*CALIBRATE, "-o", "a.npy", "--method", "minmax"), "--method is for a table"),
        ((*CALIBRATE, "-o", "a.npy", "--input-name", "x"), "--input-name is for a .npz"),
        ((*CALIBRATE, "-o", "a.npy", "--count", 2, "--model", "model.onnx", "-r", "yolo"), "gives (2, 3, 640, 640)"),
        ((*CALIBRATE, "-o", "gone/a.npy", "--count", 2), "no folder"),
        (QUANTIZE, "8 images, too few to calibrate well"),
        ((*QUANTIZE, "--count", 8), "--check 0"),
        ((*QUANTIZE, "--count", 3), "Make the count 2 or 4"),
        ((*QUANTIZE, "--count", 4, "-r", "imagenet-eval"), "takes 'pixels' as (2, 3, 32, 32)"),
        ((*QUANTIZE, "--count", 4, "-o", "model.onnx", "--force"), "the float model itself"),
        (("quantize", "photo.jpg", *QUANTIZE[2:]), "photo.jpg is no ONNX model"),
    ],
)
def test_errors_leave_nothing(run, arguments, message):
    before = set(Path().iterdir())
    assert message in run(*arguments).error
    assert set(Path().iterdir()) == before
