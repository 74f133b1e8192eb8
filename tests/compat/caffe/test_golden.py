"""Against the outputs that Caffe 1.0 gave."""

import json

import numpy as np
import pytest
from support import SHARED, needs_shared

import pixfeed as pf
from pixfeed.compat import caffe

GOLDEN = SHARED / "reference/golden/caffe"
pytestmark = needs_shared


def cases(name):
    found = json.loads((GOLDEN / name).read_text()) if GOLDEN.is_dir() else []
    return pytest.mark.parametrize("case", found, ids=lambda case: case.get("name"))


@pytest.fixture(autouse=True)
def _in_the_golden_folder(monkeypatch):
    monkeypatch.chdir(GOLDEN)


def tolerance(case):
    scale = case["transform_param"].get("scale") or case.get("window_data_param", {}).get("scale", 1)
    return (case["levels"] + 0.001) * scale


def is_close(ours, theirs, case):
    return np.abs(ours - theirs).max() <= tolerance(case)


@cases("data_cases.json")
def test_data(case):
    golden, transform = np.load(f"out/{case['name']}.npz"), case["transform_param"]
    with caffe.Data(case["data_param"], transform, case["phase"]) as layer:
        data, labels = map(np.stack, zip(*(next(layer) for _ in golden["data"]), strict=True))
    assert (data.shape, data.dtype, labels.dtype) == (golden["data"].shape, np.float32, np.float32)
    np.testing.assert_array_equal(labels, golden["label"])
    if case["kind"] == "match":
        assert is_close(data, golden["data"], case)
        return
    # Caffe's draws must give Caffe's samples from our uncropped ones, and ours must be legal draws from the same.
    size = transform["crop_size"]
    wholes, _ = next(caffe.Data(case["data_param"], transform | {"crop_size": 0, "mirror": False}))
    for number, (top, left, flipped) in enumerate(golden["draw"].astype(int)):
        place = divmod(number, len(wholes))
        crops = np.lib.stride_tricks.sliding_window_view(wholes[place[1]], (3, size, size))[0]
        assert is_close(crops[top, left][..., :: -1 if flipped else 1], golden["data"][place], case)
        legal = crops if case["phase"] == "TRAIN" else crops[top : top + 1, left : left + 1]
        assert any((legal == ours).all(axis=(2, 3, 4)).any() for ours in (data[place], data[place][..., ::-1]))


@cases("window_cases.json")
def test_windows(case):
    golden = np.load(f"out/{case.get('right', case['name'])}.npz")
    for i, name in enumerate(case["windows"]):
        own = {"source": f"windows/{name}.txt", "root_folder": "../images/", "batch_size": 16}
        for mirror in False, True:
            transform = case["transform_param"] | {"mirror": mirror}
            with caffe.WindowData(own | case["window_data_param"], transform, threads=1) as layer:
                data, labels = next(layer)
            assert labels.tolist() == [0] * 12 + [golden["label"][i]] * 4
            expected = [golden["data"][i], golden["flipped"][i]][: 1 + mirror]
            matches = np.array([[is_close(ours, theirs, case) for theirs in expected] for ours in data])
            assert matches.any(axis=0).all(), name
            assert matches.any(axis=1).all(), name
            for ours, which in zip(data, matches.argmax(axis=1), strict=True):
                assert not ours[:, ~expected[which].any(axis=0)].any(), name


@cases("sampling_cases.json")
def test_sampling(case):
    own = case["window_data_param"] | {"root_folder": "../images/"}
    lines = [line.split() for line in (GOLDEN / own["source"]).read_text().splitlines()]
    classes = np.array([int(words[0]) for words in lines if len(words) == 6])
    with caffe.WindowData(own, {"crop_size": 4}) as layer:
        wholes = pf.Loader(layer.data, layer.recipe, len(classes))
        pictures = next(iter(wholes)).images
        data, labels = map(np.stack, zip(*(next(layer) for _ in range(300 // own["batch_size"] + 1)), strict=True))
    drawn = classes[(data[:, :, None] == pictures).all(axis=(3, 4, 5)).argmax(axis=2)]
    split = own["batch_size"] - case["foreground_per_batch"]
    assert not labels[:, :split].any()
    np.testing.assert_array_equal(labels[:, split:], drawn[:, split:])
    assert np.unique(drawn[:, :split]).tolist() == case["drawn_as_background"]
    assert np.unique(drawn[:, split:]).tolist() == case["drawn_as_foreground"]


@pytest.mark.parametrize("size", [112, 227])
@pytest.mark.parametrize("mode", ["warp", "square"])
@pytest.mark.parametrize("flip", [0, 1])
def test_geometry(size, mode, flip, tmp_path):
    golden = np.load(f"window_geometry_{size}.npz")
    lines = "".join(f"1 1 {' '.join(map(str, box))}\n" for box in golden["box"].tolist())
    (tmp_path / "w.txt").write_text(f"# 0\nramp.png\n3\n375\n500\n300\n{lines}")
    recipe = pf.Recipe(pf.CropWindow(size, int(golden["context_pad"]), mode, flip), dtype="uint8")
    shown = next(iter(pf.Loader(pf.open(tmp_path / "w.txt", root="../images"), recipe, 300))).images.any(axis=1)
    rows, columns = shown.any(axis=2), shown.any(axis=1)
    ours = np.column_stack([rows.argmax(axis=1), columns.argmax(axis=1), rows.sum(axis=1), columns.sum(axis=1)])
    np.testing.assert_array_equal(ours, golden[mode][:, flip])
