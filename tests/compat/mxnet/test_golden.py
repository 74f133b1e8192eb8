"""The outputs that MXNet 1.9.1 recorded."""

import json
import warnings

import numpy as np
import pytest
from support import SHARED, needs_shared

from pixfeed.compat import mxnet
from pixfeed.formats.mxnet_ndarray import read_ndarrays

GOLDEN = SHARED / "reference/golden/mxnet"
CASES = {case["name"]: case for case in json.loads((GOLDEN / "cases.json").read_text())} if GOLDEN.is_dir() else {}
pytestmark = needs_shared


def run(case, folder):
    params = {
        name: GOLDEN / value if name.startswith("path_") or name == "mean_img" else value
        for name, value in case["params"].items()
    }
    if "creates" in case:
        params["mean_img"] = folder / "mean.nd"
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".* no effect ")
        iterator = getattr(mxnet, case["iterator"])(**params, verbose=False)
    batches = []
    for epoch in range(case["epochs"]):
        batches += [(batch.data[0].asnumpy(), batch.label[0].asnumpy(), batch.pad, epoch) for batch in iterator]
        iterator.reset()
    return dict(zip(("data", "label", "pad", "epoch"), map(np.array, zip(*batches, strict=True)), strict=True))


def tolerance(case):
    params = case["params"]
    if "dtype" in params:
        return case["levels"]
    stds = [params.get(f"std_{channel}") or 1 for channel in "rgba"[: params["data_shape"][0]]]
    return (case["levels"] + 0.001) * params.get("scale", 1) / np.reshape(stds, (-1, 1, 1))


def test_every_case_is_there():
    assert len(CASES) == 75


@pytest.mark.parametrize("name", CASES)
def test_case(name, tmp_path):
    case, found = CASES[name], run(CASES[name], tmp_path)
    with np.load(GOLDEN / f"out/{case.get('right', name)}.npz") as right, np.load(GOLDEN / f"out/{name}.npz") as own:
        expected = dict(right, **({"label": own["label"]} if name == "det_mean_negative" else {}))
    assert (found["data"].shape, found["data"].dtype) == (expected["data"].shape, expected["data"].dtype)
    assert found["label"].dtype == np.float32
    for field in ("label", "pad", "epoch"):
        assert np.array_equal(found[field], expected[field]), field
    if case["kind"] == "random":
        check_crops(found["data"], case["params"]["data_shape"][1:])
    else:
        assert (np.abs(found["data"] - expected["data"].astype(np.float64)) <= tolerance(case)).all()
    if "creates" in case:
        [(key, made)] = read_ndarrays(tmp_path / "mean.nd")
        [(_, mean)] = read_ndarrays(GOLDEN / case["creates"].replace("_polluted", ""))
        assert (key, made.dtype) == ("mean_img", np.float32)
        np.testing.assert_allclose(made, mean, rtol=0, atol=0.001)


def check_crops(epochs, size):
    with np.load(GOLDEN / "out/plain.npz") as plain:
        windows = np.lib.stride_tricks.sliding_window_view(plain["data"][0], size, axis=(2, 3))
    flips = set()
    for batch in epochs:
        for crop, legal in zip(batch, windows, strict=True):
            [flip] = [s for s in (1, -1) if (legal == crop[:, None, None, :, ::s]).all(axis=(0, 3, 4)).any()]
            flips.add(flip)
    assert flips == {1, -1}
