import numpy as np
import onnx
import pytest
from calibration.models import RECIPE, SIDE, classifier, detector, outputs, pictures, relative_error, transformer
from hypothesis import given
from hypothesis import strategies as st
from onnx.numpy_helper import to_array

import pixfeed as pf
from pixfeed.calibration import compare, model_input, quantize
from pixfeed.calibration.onnx.closeness import Tally

DATA = pictures()
IMAGES = pf.Calibration(DATA, RECIPE, count=24, batch_size=2)
OTHERS = IMAGES.held_out()
targets = pytest.mark.parametrize("target", ["cpu", "tensorrt"])


@pytest.fixture
def out(tmp_path):
    return tmp_path / "int8.onnx"


@pytest.fixture
def model(tmp_path):
    return classifier(tmp_path / "float.onnx")


def weight_types(path):
    """For each layer, the types in which its weights and its bias are stored."""
    graph = onnx.load(path).graph
    stored = {tensor.name: to_array(tensor).dtype.name for tensor in graph.initializer}
    stored |= {node.output[0]: stored.get(node.input[0]) for node in graph.node if node.op_type == "DequantizeLinear"}
    return {n.name: tuple(stored[name] for name in n.input[1:]) for n in graph.node if n.op_type in ("Conv", "Gemm")}


@targets
@pytest.mark.parametrize("method", ["minmax", "percentile"])
def test_a_classifier(model, out, target, method, capsys):
    before, done = model.read_bytes(), []
    assert quantize(model, IMAGES, out, target=target, method=method, progress=done.append).layers == 3
    onnx.checker.check_model(out, full_check=True)
    assert [opset.domain for opset in onnx.load(out).opset_import] == [""]
    assert set(weight_types(out).values()) == {("int8", "float32" if target == "tensorrt" else "int32")}
    assert 0 < relative_error(outputs(out, OTHERS), outputs(model, OTHERS)) < 0.03
    assert sum(done) == 24 and model.read_bytes() == before and set(out.parent.iterdir()) == {model, out}
    assert capsys.readouterr() == ("", "")


def test_tensorrt_gets_symmetric_int8(model, out):
    quantize(model, IMAGES, out, target="tensorrt")
    graph = onnx.load(out).graph
    stored = {tensor.name: to_array(tensor) for tensor in graph.initializer}
    zeros = [stored[node.input[2]] for node in graph.node if node.op_type.endswith("uantizeLinear")]
    assert len(zeros) == 9 and all(zero.dtype == np.int8 and not zero.any() for zero in zeros)
    assert {node.domain for node in graph.node} == {""}


@targets
@pytest.mark.parametrize("kind", ["v8", "v5"])
def test_a_detectors_scores_survive(tmp_path, out, kind, target):
    model = detector(tmp_path / "float.onnx", kind)
    done = quantize(model, IMAGES, out, target=target)
    expected, found = (np.moveaxis(outputs(m, OTHERS), 1 if kind == "v8" else 2, 0) for m in (model, out))
    assert relative_error(found[:4], expected[:4]) < 0.02 and relative_error(found[4:], expected[4:]) < 0.02
    assert ("expectation" in done.in_float) == (kind == "v8")
    assert all(types[0] == "int8" for name, types in weight_types(out).items() if name != "expectation")
    boxes, scores = compare(model, out, OTHERS).outputs
    assert (boxes.part, scores.part) == ("boxes", "scores")
    assert scores.snr_db == pytest.approx(-20 * np.log10(relative_error(found[4:], expected[4:])), abs=0.01)


def test_quantising_the_head_zeroes_the_scores_and_the_comparison_shows_it(tmp_path, out):
    model = detector(tmp_path / "float.onnx")
    quantize(model, IMAGES, out, quantize_head=True)
    assert not outputs(out, OTHERS)[:, 4:].any()
    boxes, scores = compare(model, out, OTHERS).outputs
    assert boxes.cosine > 0.99 and (scores.cosine, scores.snr_db) == (0, 0)


def test_a_transformers_residual_stream_stays_in_float(tmp_path, out):
    model = transformer(tmp_path / "float.onnx")
    assert quantize(model, IMAGES, out).layers == 4
    assert 0 < relative_error(outputs(out, OTHERS), outputs(model, OTHERS)) < 0.05


@pytest.mark.parametrize(
    ("exclude", "floats"),
    [(["/stem/Conv"], ["/stem/Conv"]), (["/[sf]*"], ["/fc/Gemm", "/stem/Conv"]), ("Gemm", ["/fc/Gemm"])],
)
def test_exclude(model, out, exclude, floats):
    assert set(floats) <= set(quantize(model, IMAGES, out, exclude=exclude).in_float)
    assert sorted(name for name, types in weight_types(out).items() if types[0] == "float32") == floats


@pytest.mark.parametrize(("reduce_range", "largest"), [(True, 64), (False, 127)])
def test_reduce_range(model, out, reduce_range, largest):
    quantize(model, IMAGES, out, reduce_range=reduce_range)
    stored = map(to_array, onnx.load(out).graph.initializer)
    assert max(np.abs(array).max() for array in stored if array.dtype == np.int8) == largest


@pytest.mark.parametrize(
    "options",
    [
        {"opset": 9},
        {"shape": (2, 3, SIDE, SIDE)},
        {"shape": ("n", 3, "h", "w")},
        {"save_as_external_data": True, "size_threshold": 0, "location": "weights.bin"},
    ],
)
def test_other_exports(tmp_path, out, options):
    model = classifier(tmp_path / "float.onnx", **options)
    quantize(model, IMAGES, out)
    assert 0 < relative_error(outputs(out, OTHERS), outputs(classifier(tmp_path / "plain.onnx"), OTHERS)) < 0.03


def test_weights_listed_as_inputs(model, out):
    old = onnx.load(model)
    old.graph.input.extend(onnx.helper.make_tensor_value_info(w.name, 1, w.dims) for w in old.graph.initializer)
    old.ir_version = 3
    onnx.save(old, model)
    assert model_input(model).name == "pixels"
    quantize(model, IMAGES, out)
    assert "BatchNormalization" not in {node.op_type for node in onnx.load(out).graph.node}


@pytest.mark.parametrize(
    ("shape", "recipe", "options", "message"),
    [
        (("n", 3, 24, 24), RECIPE, {}, r"'pixels' as \(any, 3, 24, 24\), and the recipe gives \(2, 3, 32, 32\)"),
        (("n", SIDE, SIDE, 3), RECIPE, {}, 'layout="HWC"'),
        ((4, 3, SIDE, SIDE), RECIPE, {}, "batch_size=4"),
        (("n", 3, SIDE, SIDE), pf.Recipe(pf.Resize((SIDE, SIDE)), dtype="uint8"), {}, "takes float32.*gives uint8"),
        (("n", 3, SIDE, SIDE), RECIPE, {"exclude": ["/head/*"]}, r"No node .* matches '/head/\*'"),
        (("n", 3, SIDE, SIDE), RECIPE, {"exclude": ["*"]}, "left to quantise"),
        (("n", 3, SIDE, SIDE), RECIPE, {"target": "gpu"}, "target must be"),
    ],
)
def test_mistakes_stop_it_before_any_image_is_run(tmp_path, out, shape, recipe, options, message):
    model, done = classifier(tmp_path / "float.onnx", shape), []
    with pytest.raises(ValueError, match=message):
        quantize(model, pf.Calibration(DATA, recipe, count=4, batch_size=2), out, progress=done.append, **options)
    assert not done and list(tmp_path.iterdir()) == [model]


def test_files_that_cannot_be_quantised(model, out, tmp_path):
    quantize(model, IMAGES, out)
    two, unknown = onnx.load(model), onnx.load(model)
    two.graph.input.append(onnx.helper.make_tensor_value_info("mask", 1, [1]))
    unknown.graph.node[2].op_type = "Plugin"
    for content, message in [
        (out.read_bytes(), "quantised already"),
        (model.read_bytes()[:999], "no ONNX model"),
        (b"", "no ONNX model"),
        (two.SerializeToString(), "2 inputs .'pixels', 'mask'"),
        (unknown.SerializeToString(), "cannot be used: .*Plugin"),
    ]:
        (tmp_path / "bad.onnx").write_bytes(content)
        with pytest.raises(pf.DataError, match=f"bad.onnx .*{message}"):
            quantize(tmp_path / "bad.onnx", IMAGES, tmp_path / "other.onnx")
    assert len(list(tmp_path.iterdir())) == 3
    with pytest.raises(ValueError, match="the float model itself"):
        quantize(model, IMAGES, model)


def test_compare(model, out):
    quantize(model, IMAGES, out)
    expected, found, comparison = outputs(model, OTHERS), outputs(out, OTHERS), compare(model, out, OTHERS)
    (logits,) = comparison.outputs
    assert (comparison.images, logits.output, logits.part) == (24, "logits", "all")
    assert logits.top1 == (expected.argmax(1) == found.argmax(1)).mean()
    assert logits.max_error == pytest.approx(np.abs(found - expected).max(), rel=1e-3)
    assert (comparison.float.bytes, comparison.quantized.bytes) == (model.stat().st_size, out.stat().st_size)


@given(st.integers(0, 999), st.integers(1, 4), st.sampled_from([(5,), (3, 7), (2, 3, 3)]))
def test_figures_do_not_depend_on_the_batches(seed, batch, shape):
    expected, noise = np.random.default_rng(seed).normal(5, 3, (2, 12, *shape))
    found, tally = expected + noise, Tally("x")
    for start in range(0, 12, batch):
        tally.add(expected[start : start + batch], found[start : start + batch])
    tally.add(expected, found[1:])
    (result,) = tally.results()
    assert result.cosine == pytest.approx(np.vdot(expected, found) / np.linalg.norm(expected) / np.linalg.norm(found))
    assert result.snr_db == pytest.approx(-20 * np.log10(relative_error(found, expected)))
    assert result.top1 == ((expected.argmax(1) == found.argmax(1)).mean() if len(shape) == 1 else None)
    assert result.unlike_shapes == 1
