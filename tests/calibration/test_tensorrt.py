import gc
import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from calibration.models import RECIPE, classifier, detector, outputs, pictures
from calibration.standins import TABLE, TensorRT
from support import write_photos

import pixfeed as pf
from pixfeed.calibration import Table, compute_table
from pixfeed.calibration.tensorrt.device import DeviceBuffer

IMAGES = pf.Calibration(pictures(), RECIPE, count=6, batch_size=2)


@pytest.fixture
def trt(monkeypatch):
    return TensorRT(monkeypatch)


@pytest.fixture
def table(tmp_path):
    return tmp_path / "model.table"


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "model.onnx")


def test_the_documented_interface(trt):
    calibrator = IMAGES.for_tensorrt()
    assert isinstance(calibrator, trt.IInt8EntropyCalibrator2) and calibrator.get_batch_size() == 2
    for _ in range(2):
        np.testing.assert_array_equal(trt.build(calibrator), [images.ravel() for images in IMAGES.arrays()])
    assert len(trt.cuda.memory) == 1
    del calibrator
    gc.collect()
    assert not trt.cuda.memory


def test_tensorrt_11_is_sent_to_quantize(trt):
    del trt.IInt8EntropyCalibrator2
    with pytest.raises(ImportError, match="--target tensorrt"):
        IMAGES.for_tensorrt()


@pytest.mark.parametrize("change", ["nothing", "copied", "weights", "external weights", "image", "seed", "recipe"])
def test_a_stale_table_is_refused(trt, tmp_path, table, change):
    write_photos(tmp_path)
    options = {"save_as_external_data": True, "size_threshold": 0} if change == "external weights" else {}
    model = classifier(tmp_path / "model.onnx", location="weights.bin", **options)

    def calibrates(photos="photos/train", recipe=RECIPE, seed=0):
        calibration = pf.Calibration(tmp_path / photos, recipe, count=8, seed=seed)
        return bool(trt.build(calibration.for_tensorrt(table, model=model)))

    assert calibrates() and table.read_bytes() == TABLE
    changed = {
        "copied": {"photos": shutil.copytree(tmp_path / "photos/train", tmp_path / "copy")},
        "seed": {"seed": 1},
        "recipe": {"recipe": pf.Recipe(*RECIPE.steps, channels="BGR")},
    }.get(change, {})
    if change == "weights":
        classifier(model, seed=1)
    elif change == "external weights":
        (tmp_path / "weights.bin").write_bytes((tmp_path / "weights.bin").read_bytes()[::-1])
    elif change == "image":
        shutil.copy(tmp_path / "photo.jpg", tmp_path / "photos/train/cat/0.jpg")
    assert calibrates(**changed) == (change not in ("nothing", "copied"))
    assert not calibrates(**changed)


def test_other_line_ends_do_not_hide_that_a_table_is_stale(trt, table, model):
    trt.build(IMAGES.for_tensorrt(table, model=model))
    table.write_bytes(TABLE.replace(b"\n", b"\r\n"))
    assert IMAGES.for_tensorrt(table, model=model).read_calibration_cache() == TABLE
    assert IMAGES.for_tensorrt(table, model=classifier(model, seed=1)).read_calibration_cache() is None


def test_a_fingerprint_of_version_1_is_honoured(trt, tmp_path, table):
    table.write_bytes(TABLE)
    shutil.copy(Path(__file__).parent / "stored/version_1.json", tmp_path / "model.table.fingerprint.json")
    (weights := tmp_path / "net.weights").write_bytes(b"weights")
    calibration = pf.Calibration(np.arange(12, dtype=np.uint8).reshape(1, 2, 2, 3), pf.Recipe(), count=1)
    assert calibration.for_tensorrt(table, model=weights).read_calibration_cache() == TABLE


def test_someone_elses_table_is_used_with_a_warning_and_never_lost(trt, table, model):
    trt.build(IMAGES.for_tensorrt(table, model=model))
    table.write_bytes(theirs := TABLE.replace(b"100300", b"8600"))
    for _ in range(2):
        with pytest.warns(UserWarning, match="no fingerprint") as caught:
            calibrator = IMAGES.for_tensorrt(table, model=model)
            assert calibrator.read_calibration_cache() == theirs
        assert len(caught) == 1
        calibrator.write_calibration_cache(theirs)
    calibrator.write_calibration_cache(TABLE)  # as when TensorRT refuses the header
    assert [path.read_bytes() for path in table.parent.glob("*.old")] == [theirs] and table.read_bytes() == TABLE


def test_faults_show_before_the_build(trt, table, model, tmp_path):
    with pytest.raises(TypeError, match="both table and model"):
        IMAGES.for_tensorrt(table)
    (tmp_path / "bad.jpg").write_bytes(b"no image")
    with pytest.raises(pf.DecodeError, match=r"bad\.jpg"):
        pf.Calibration([tmp_path / "bad.jpg"], RECIPE, count=1).for_tensorrt()
    table.write_bytes(TABLE + b"broken\n")
    with pytest.raises(pf.DataError, match=r"model\.table, line 3"):
        IMAGES.for_tensorrt(table, model=model)
    (tmp_path / "model.table.fingerprint.json").write_text("{")
    with pytest.raises(pf.DataError, match=r"fingerprint\.json is damaged"):
        IMAGES.for_tensorrt(table, model=model)


@pytest.mark.parametrize(("name", "message"), [("data", "Correct input_name"), ("input", "cudaErrorMemoryAllocation")])
def test_a_failed_run_leaves_no_table(trt, table, model, name, message):
    calibrator, trt.cuda.is_full = IMAGES.for_tensorrt(table, model=model), True
    with pytest.raises((ValueError, OSError), match=message):
        calibrator.get_batch([name])
    with pytest.raises(RuntimeError, match="not kept"):
        calibrator.write_calibration_cache(TABLE)
    assert list(table.parent.iterdir()) == [model]


def test_a_computed_table_holds_each_tensors_largest_magnitude(trt, table, model):
    computed = compute_table(model, IMAGES, table, tensorrt="8.6.1.6")
    assert Table.load(table) == computed and table.read_text().startswith("TRT-8601-EntropyCalibration2\npixels: ")
    loaded = onnx.load(model)
    assert list(computed.scales) == ["pixels", *(node.output[0] for node in loaded.graph.node)]
    for name in computed.scales:
        loaded.graph.output[0].CopyFrom(onnx.helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None))
        assert computed.ranges[name] == pytest.approx(np.abs(outputs(loaded, IMAGES)).max(), rel=1e-4)
    assert IMAGES.for_tensorrt(table, model=model).read_calibration_cache() == table.read_bytes()


def test_a_computed_table_leaves_the_head_out(tmp_path):
    model = detector(tmp_path / "model.onnx")
    kept, whole = (compute_table(model, IMAGES, tensorrt="10.3", quantize_head=head) for head in (False, True))
    assert kept.version == "100300" and "found" not in kept.scales and whole.ranges["found"] > 600
    with pytest.raises(ValueError, match="reads no tables"):
        compute_table(model, IMAGES, tensorrt="11.0")


def test_batches_reach_a_real_gpu():
    runtime = pytest.importorskip("cuda.bindings.runtime", reason="needs a GPU and cuda-bindings")
    if runtime.cudaGetDeviceCount()[0] != runtime.cudaError_t.cudaSuccess:
        pytest.skip("needs a GPU")
    upload = DeviceBuffer()
    for count in (2, 8, 1):
        images = np.random.default_rng(count).random((count, 3, 64, 64), np.float32)
        back = np.empty_like(images)
        runtime.cudaMemcpy(back.ctypes.data, upload(images), back.nbytes, runtime.cudaMemcpyKind.cudaMemcpyDeviceToHost)
        np.testing.assert_array_equal(back, images)
