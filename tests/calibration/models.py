"""Small ONNX models with seeded weights, and images for them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper
from support import texture

import pixfeed as pf

onnxruntime = pytest.importorskip("onnxruntime", reason="ONNX Runtime is not installed")

SIDE, CLASSES, BINS, STRIDE = 32, 6, 4, 40
RECIPE = pf.Recipe(pf.Resize((SIDE, SIDE)), pf.Normalize(0.5, 0.25))


def pictures(count=48, classes=4):
    """A class-sorted source whose images differ in colour, so that a model tells them apart."""
    rng = np.random.default_rng(1)
    images = [texture(40, 48, seed=n) * rng.uniform(0.1, 1, 3) for n in range(count)]
    return pf.open(np.array(images, np.uint8), labels=np.arange(count) * classes // count)


class Builder:
    def __init__(self, seed):
        self.rng, self.nodes, self.weights = np.random.default_rng(seed), [], []

    def constant(self, values, dtype=np.float32):
        self.weights.append(numpy_helper.from_array(np.asarray(values, dtype), name := f"w{len(self.weights)}"))
        return name

    def random(self, *shape, fan=1):
        return self.constant(self.rng.normal(0, fan**-0.5, shape))

    def op(self, kind, *inputs, name="", out=None, **attributes):
        out = out or [f"t{len(self.nodes)}"]
        self.nodes.append(helper.make_node(kind, inputs, out, name, **attributes))
        return out[0] if len(out) == 1 else out

    def conv(self, x, inputs, outputs, name, stride=2):
        weights, bias = self.random(outputs, inputs, 3, 3, fan=4.5 * inputs), self.random(outputs, fan=100)
        return self.op("Conv", x, weights, bias, name=name, strides=[stride] * 2, pads=[1] * 4)

    def reshape(self, x, *shape):
        return self.op("Reshape", x, self.constant(shape, np.int64))

    def save(self, path, shape, output, opset=17, **options):
        """`output` is the name and the shape."""
        entry = helper.make_tensor_value_info("pixels", TensorProto.FLOAT, shape)
        result = helper.make_tensor_value_info(output[0], TensorProto.FLOAT, output[1])
        graph = helper.make_graph(self.nodes, "test", [entry], [result], self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)
        onnx.save(model, path, **options)
        return path


def classifier(path, shape=("n", 3, SIDE, SIDE), seed=0, **options):
    b = Builder(seed)
    x = b.op("Transpose", "pixels", perm=[0, 3, 1, 2]) if shape[-1] == 3 else "pixels"
    norm = b.constant(np.full(8, 1.5)), b.random(8, fan=100), b.random(8, fan=100), b.constant(np.ones(8))
    x = b.op("Relu", b.op("BatchNormalization", b.conv(x, 3, 8, "/stem/Conv"), *norm), out=["stem"])
    x = b.op("Relu", b.op("Add", x, b.conv(x, 8, 8, "/block/Conv", stride=1)))
    x = b.op("Flatten", b.op("GlobalAveragePool", x))
    b.op("Gemm", x, b.random(10, 8), b.random(10, fan=100), name="/fc/Gemm", out=["logits"], transB=1)
    return b.save(path, shape, ("logits", (shape[0], 10)), **options)


def detector(path, kind="v8"):
    """Boxes in pixels and scores in one tensor: YOLOv8's (n, 4 + classes, anchors), or YOLOv5's, transposed."""
    b, x, anchors = Builder(0), "pixels", (SIDE // 4) ** 2
    for number, inputs in enumerate((3, 8)):
        x = b.conv(x, inputs, 8, f"/model.{number}/Conv")
        x = b.op("Mul", x, b.op("Sigmoid", x))
    if kind == "v8":
        raw = b.op("Concat", b.conv(x, 8, 4 * BINS, "box", 1), b.conv(x, 8, CLASSES, "class", 1), axis=1)
        sizes = b.constant([4 * BINS, CLASSES], np.int64)
        bins, logits = b.op("Split", b.reshape(raw, 0, -1, anchors), sizes, out=["bins", "raw"], axis=1)
        bins = b.op("Softmax", b.op("Transpose", b.reshape(bins, 0, 4, BINS, anchors), perm=[0, 2, 1, 3]), axis=1)
        sides = b.op("Conv", bins, b.constant(np.arange(BINS).reshape(1, BINS, 1, 1)), name="expectation")
        cells = b.op("Add", b.reshape(sides, 0, 4, anchors), b.constant(np.arange(anchors) / 4))
        b.op("Concat", b.op("Mul", cells, b.constant(STRIDE)), b.op("Sigmoid", logits), out=["found"], axis=1)
        shape = ("n", 4 + CLASSES, anchors)
    else:
        raw = b.op("Transpose", b.reshape(b.conv(x, 8, 4 + CLASSES, "both", 1), 0, -1, anchors), perm=[0, 2, 1])
        b.op("Mul", b.op("Sigmoid", raw), b.constant([640] * 4 + [1] * CLASSES), out=["found"])
        shape = ("n", anchors, 4 + CLASSES)
    return b.save(path, ("n", 3, SIDE, SIDE), ("found", shape))


def transformer(path):
    """One channel of its residual stream is hundreds of times the others, as in trained ones."""
    b, width = Builder(0), 16
    x = b.op("Transpose", b.reshape(b.conv("pixels", 3, width, "patches", 8), 0, width, -1), perm=[0, 2, 1])
    outlier = b.constant([500] + [0] * (width - 1))
    x = b.op("Add", x, outlier)
    for _ in range(2):
        y = b.op("LayerNormalization", b.op("Sub", x, outlier), b.constant(np.ones(width)))
        x = b.op("Add", x, b.op("MatMul", y, b.random(width, width, fan=width)))
    x = b.op("ReduceMean", b.op("Sub", x, outlier), axes=[1], keepdims=0)
    b.op("MatMul", x, b.random(width, 10), out=["logits"])
    return b.save(path, ("n", 3, SIDE, SIDE), ("logits", ("n", 10)))


def outputs(model, images):
    """The first output for every image of a Calibration."""
    session = onnxruntime.InferenceSession(model.SerializeToString() if isinstance(model, onnx.ModelProto) else model)
    return np.concatenate([session.run(None, {"pixels": batch})[0] for batch in images.arrays()])


def relative_error(found, expected):
    return np.linalg.norm(found - expected) / np.linalg.norm(expected)
