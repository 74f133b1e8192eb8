"""From a float ONNX model to one with Q/DQ nodes."""

import logging
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from pixfeed.atomic import file_target, scratch_beside, write_atomically
from pixfeed.calibration.batches import Calibration, Progress
from pixfeed.calibration.onnx import graph
from pixfeed.calibration.onnx.model import ModelInput, external_files, load_float_model
from pixfeed.calibration.onnx.ranges import DEFAULT_METHOD, METHODS, measure_ranges
from pixfeed.calibration.onnx.runtime import explained, library, open_session, session_options
from pixfeed.formats.binary import FilePath
from pixfeed.recipe.arguments import choice, flag
from pixfeed.sources.wording import some

TARGETS = ("cpu", "tensorrt")
PER_CHANNEL_OPSET, PER_CHANNEL_IR_VERSION = 13, 7
HALF_OPSET = 19  # the first whose Q/DQ nodes take float16


@dataclass(frozen=True, slots=True)
class Quantized:
    """What `quantize` did."""

    layers: int
    """How many convolutions and matrix products take 8-bit inputs."""
    in_float: tuple[str, ...]
    """The nodes of the head, and those that were excluded."""
    weight_bits: int


def quantize(
    model: FilePath,
    calibration: Calibration,
    out: FilePath,
    *,
    target: str = "cpu",
    method: str = DEFAULT_METHOD,
    exclude: Sequence[str] = (),
    quantize_head: bool = False,
    reduce_range: bool | None = None,
    progress: Progress | None = None,
) -> Quantized:
    """Write the ONNX file `model` to `out` with INT8 weights, a scale for each channel, and 8-bit activations.

    The input's name comes from the model. `target="tensorrt"` gives symmetric INT8 with float biases. `exclude` holds
    names, shell patterns or types of nodes that stay in float, as the head does without `quantize_head`.
    `reduce_range` keeps weights to 7 bits: by default, for the CPU target where this CPU would overflow with 8.
    """
    target, method = choice("target", target, TARGETS), choice("method", method, METHODS)
    exclude, quantize_head = [exclude] if isinstance(exclude, str) else exclude, flag("quantize_head", quantize_head)
    loaded, written = load_float_model(model), Path(out).expanduser()
    if written.exists() and any(map(written.samefile, (Path(model).expanduser(), *external_files(model)))):
        raise ValueError(f"{out} is the float model itself. Give the result another name")
    entry = ModelInput.of(loaded, model)
    graph.name_nodes(loaded.graph)
    for pattern in exclude:
        if not graph.matching(loaded.graph, pattern):
            layers = [node.name for node in loaded.graph.node if node.op_type in graph.LAYERS]
            raise ValueError(f"No node of {model} matches {pattern!r}. Its last layers are {some(layers[::-1])}")
    entry.check(calibration)
    reduced = target == "cpu" and _overflows() if reduce_range is None else flag("reduce_range", reduce_range)

    with scratch_beside(file_target(out)) as scratch:
        domains = {opset.domain for opset in loaded.opset_import}
        with explained(model):
            loaded = _prepared(loaded, scratch)
        head = graph.Head([], []) if quantize_head else graph.find_head(loaded.graph)
        named = [node for pattern in exclude for node in graph.matching(loaded.graph, pattern)]
        floats = {node.name for node in (*head.nodes, *named)}
        if not (count := sum(n.op_type in graph.LAYERS and n.name not in floats for n in loaded.graph.node)):
            raise ValueError(f"{model} has no convolution or matrix product left to quantise")
        settings = _settings(loaded, target)
        settings.update(reduce_range=reduced, nodes_to_exclude=sorted(floats))
        with explained(model):
            op_types = settings["op_types_to_quantize"]
            ranges = measure_ranges(loaded, entry.name, calibration, scratch, method, op_types, progress)
            result = _with_pairs(loaded, ranges, settings, scratch)
            graph.unround_outputs(result.graph, [node.name for node in head.last_layers], floats)
            graph.drop_added_opsets(result, domains)
            (finished := scratch / "finished.onnx").write_bytes(result.SerializeToString())
            open_session(finished, session_options()).run(None, {entry.name: next(calibration.arrays(0, 1))})
        with finished.open("rb") as source, write_atomically(out) as file:
            shutil.copyfileobj(source, file)
    return Quantized(count, tuple(node.name for node in loaded.graph.node if node.name in floats), 7 if reduced else 8)


def _prepared(model: Any, scratch: Path) -> Any:
    """With batch norms and constants folded, and in an opset that has what the result needs."""
    onnx, runtime = library("onnx"), library("onnxruntime")
    has_halves = any(tensor.data_type == onnx.TensorProto.FLOAT16 for tensor in model.graph.initializer)
    needed = HALF_OPSET if has_halves else PER_CHANNEL_OPSET
    if any(opset.domain in ("", "ai.onnx") and opset.version < needed for opset in model.opset_import):
        model = onnx.version_converter.convert_version(model, needed)
    model.ir_version = max(model.ir_version, PER_CHANNEL_IR_VERSION)
    graph.drop_weight_inputs(model.graph)
    options = session_options()
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(scratch / "folded.onnx")
    # That fusion renames nodes, which `exclude` would then miss.
    open_session(model.SerializeToString(), options, disabled_optimizers=["MatMulAddFusion"])
    model = onnx.load(options.optimized_model_filepath)
    graph.name_nodes(model.graph)
    library("onnxruntime.quantization.quant_utils").add_pre_process_metadata(model)
    return model


def _settings(model: Any, target: str) -> dict[str, Any]:
    types = library("onnxruntime.quantization").QuantType
    if target == "tensorrt":
        # It fuses a layer with what follows only if no Q node comes between them.
        options = {"ActivationSymmetric": True, "QuantizeBias": False}
        extra = {**options, "OpTypesToExcludeOutputQuantization": list(graph.LAYERS)}
        return {"activation_type": types.QInt8, "op_types_to_quantize": list(graph.LAYERS), "extra_options": extra}
    kinds = Counter(node.op_type for node in model.graph.node)
    if kinds["MatMul"] + kinds["Gemm"] > kinds["Conv"] and kinds["Softmax"] + kinds["LayerNormalization"] > 1:
        # A transformer's residual stream has outliers that 8 bits cannot hold beside its other values.
        extra = {"OpTypesToExcludeOutputQuantization": ["MatMul", "Gemm"], "MatMulConstBOnly": True}
        return {"activation_type": types.QUInt8, "op_types_to_quantize": list(graph.LAYERS), "extra_options": extra}
    return {"activation_type": types.QUInt8, "op_types_to_quantize": None}


def _with_pairs(model: Any, ranges: Any, settings: dict[str, Any], scratch: Path) -> Any:
    source, cache, result = (scratch / name for name in ("float.onnx", "ranges.json", "paired.onnx"))
    source.write_bytes(model.SerializeToString())
    library("onnxruntime.quantization.calibrate").save_tensors_data(ranges, cache)
    # It logs through the root logger's functions, which would otherwise install a handler for good.
    logging.root.addHandler(quiet := logging.NullHandler())
    try:
        library("onnxruntime.quantization").quantize_static(
            source,
            result,
            per_channel=True,
            calibrate_method=ranges.calibration_method,
            calibration_cache_path=cache,
            **settings,
        )
    finally:
        logging.root.removeHandler(quiet)
    return library("onnx").load(result)


def _overflows() -> bool:
    """Whether this CPU sums pairs of 8-bit products in 16 bits, as x86 does without VNNI."""
    onnx, length = library("onnx"), 64
    helper, kinds = onnx.helper, onnx.TensorProto
    product = helper.make_graph(
        [helper.make_node("MatMulInteger", ["a", "b"], ["c"])],
        "probe",
        [helper.make_tensor_value_info("a", kinds.UINT8, (length, length))],
        [helper.make_tensor_value_info("c", kinds.INT32, (length, length))],
        [onnx.numpy_helper.from_array(np.full((length, length), 127, np.int8), "b")],
    )
    opsets = [helper.make_opsetid("", PER_CHANNEL_OPSET)]
    model = helper.make_model(product, opset_imports=opsets, ir_version=PER_CHANNEL_IR_VERSION)
    session = open_session(model.SerializeToString(), session_options(1))
    (sums,) = session.run(None, {"a": np.full((length, length), 255, np.uint8)})
    return bool((sums != 255 * 127 * length).any())
