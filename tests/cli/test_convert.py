from pathlib import Path

import numpy as np
from support import SHARED, needs_shared, texture

import pixfeed as pf


def test_through_every_format_and_back(run):
    bgr = texture(6, 7).astype(np.float64)
    np.save("a.npy", bgr)
    assert run("convert", "a.npy", "b.binaryproto", "--from-order", "bgr", "--from-units", "0-255").status == 0
    assert run("convert", "b.binaryproto", "c", "--format", "mxnet").status == 0
    assert run("convert", "c", "d.npz").status == 0
    assert run("convert", "d.npz", "e.npy", "--to-order", "RGB", "--to-units", "0-1", "--to-layout", "HWC").status == 0
    np.testing.assert_allclose(np.load("e.npy"), bgr[..., ::-1] / 255)


def test_errors_name_options(run):
    np.save("a.npy", np.ones((3, 6, 7)))
    pf.Stats([0.5] * 3).save("mean.npz")
    assert "--from-order RGB or BGR, and --from-units 0-255 or 0-1 or raw" in run("convert", "a.npy", "b.nd").error
    assert "--to-units" in run("convert", "mean.npz", "b.npy").error
    assert "pixfeed stats --mean-image" in run("convert", "mean.npz", "b.nd").error
    assert "no mean file" in run("convert", "photo.jpg", "b.nd").error
    assert "--force" in run("convert", "mean.npz", "a.npy").error
    assert "gone.nd" in run("convert", "gone.nd", "b.nd").error
    assert not list(Path().glob("b.*"))


def test_what_is_lost_is_said(run):
    pf.Stats(std=[0.2], mean_image=np.ones((1, 4, 4))).save("a.npz")
    assert "warning: b.nd was written without the std" in run("convert", "a.npz", "b.nd").err


@needs_shared
def test_caffes_mean_becomes_its_published_npy(run):
    public = SHARED / "reference/golden/public"
    run("convert", public / "imagenet_mean.binaryproto", "a.npy", "--to-order", "BGR", "--to-units", "0-255")
    np.testing.assert_allclose(np.load("a.npy"), np.load(public / "ilsvrc_2012_mean.npy"), rtol=1e-15)
