"""Other people's quantisers, run for real on one `Calibration`."""

import numpy as np
import onnx
import pytest
from calibration.models import RECIPE, classifier, detector, outputs, pictures, relative_error
from onnxruntime.quantization import CalibrationDataReader, CalibrationMethod, quantize_static

import pixfeed as pf

DATA = pictures()
both_models = pytest.mark.parametrize("make", [classifier, detector])


def calibration_of(batch_size=2):
    return pf.Calibration(DATA, RECIPE, count=24, batch_size=batch_size, input_name="pixels")


def input_scale(model):
    weights = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    first = next(node for node in model.graph.node if node.op_type == "QuantizeLinear" and node.input[0] == "pixels")
    return weights[first.input[1]].item()


def assert_follows(quantized, model, calibration):
    others = calibration.held_out()
    assert 0 < relative_error(outputs(quantized, others), outputs(model, others)) < 0.06


@both_models
@pytest.mark.parametrize(
    "options", [{}, {"extra_options": {"CalibStridedMinMax": 3}}, {"calibrate_method": CalibrationMethod.Entropy}]
)
def test_onnx_runtime(tmp_path, make, options):
    model, calibration = make(tmp_path / "float.onnx"), calibration_of()
    assert isinstance(calibration, CalibrationDataReader)
    quantize_static(model, tmp_path / "int8.onnx", calibration, reduce_range=True, **options)
    assert_follows(tmp_path / "int8.onnx", model, calibration)
    if "calibrate_method" not in options:
        span = np.ptp(np.concatenate(list(calibration.arrays())))
        assert input_scale(onnx.load(tmp_path / "int8.onnx")) == pytest.approx(span / 255)


@both_models
@pytest.mark.parametrize("batch_size", [1, 2])
def test_nncf(tmp_path, make, batch_size):
    import nncf

    model, calibration, seen = make(tmp_path / "float.onnx"), calibration_of(batch_size), []
    dataset = calibration.for_nncf(lambda feed: seen.append(feed["pixels"].tobytes()) or feed)
    assert (dataset.get_length(), dataset.get_batch_size()) == (len(calibration), batch_size)
    # By default it averages the images' extremes, which clips pictures as unlike in brightness as these.
    extremes = nncf.AdvancedQuantizationParameters(
        activations_range_estimator_params=nncf.quantization.range_estimator.RangeEstimatorParametersSet.MINMAX
    )
    quantized = nncf.quantize(onnx.load(model), dataset, subset_size=len(calibration), advanced_parameters=extremes)
    assert set(seen) == {images.tobytes() for images in calibration.arrays()}
    assert input_scale(quantized) > 0
    assert_follows(quantized, model, calibration)


@both_models
@pytest.mark.filterwarnings("ignore")  # ModelOpt's and torch's own
@pytest.mark.parametrize("given", ["reader", "array"])
def test_modelopt(tmp_path, make, given):
    modelopt = pytest.importorskip("modelopt.onnx.quantization", reason="needs nvidia-modelopt[onnx], and torch")
    model, calibration = make(tmp_path / "float.onnx"), calibration_of(1)
    calibration.save(tmp_path / "calib.npy")
    array = np.load(tmp_path / "calib.npy")
    modelopt.quantize(
        str(model),
        **{"calibration_data_reader": calibration} if given == "reader" else {"calibration_data": array},
        output_path=str(tmp_path / "int8.onnx"),
        calibration_method="max" if make is detector else "entropy",
        calibration_eps=["cpu"],
        high_precision_dtype="fp32",
    )
    assert_follows(tmp_path / "int8.onnx", model, calibration)
    assert calibration.get_next() is None or given == "array"
