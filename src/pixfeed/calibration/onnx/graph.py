"""Finds and edits the parts of a graph that must not be rounded."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

LAYERS = ("Conv", "ConvTranspose", "Gemm", "MatMul")
_MOVES = ("Transpose", "Reshape", "Flatten", "Squeeze", "Unsqueeze", "Cast", "Identity")
_MEASURES = ("Shape", "Size")


@dataclass(frozen=True, slots=True)
class Head:
    """All that lies between the last learned layers and the outputs.

    A detector decodes there, and joins boxes in pixels with scores below 1. One 8-bit scale for both makes every
    score 0. The head has next to no arithmetic, so it stays in float in any model, and nothing needs to be guessed.
    """

    nodes: list[Any]
    last_layers: list[Any]


def find_head(graph: Any) -> Head:
    makers = {name: node for node in graph.node for name in node.output if name}
    varying = {entry.name for entry in graph.input} - {tensor.name for tensor in graph.initializer}
    for node in graph.node:
        if varying.intersection(node.input):
            varying.update(filter(None, node.output))

    def is_learned(node: Any) -> bool:
        if node.op_type not in LAYERS or varying.issuperset(node.input[:2]):
            return False
        source, seen = makers.get(node.input[0]), set()
        while source is not None and source.op_type in _MOVES and source.input[0] not in seen:
            seen.add(source.input[0])
            source = makers.get(source.input[0])
        # Fixed weights after a softmax take an expectation, as in YOLOv8's box decoder.
        return source is None or source.op_type != "Softmax"

    head, visited, pending = Head([], []), set(), [entry.name for entry in graph.output]
    while pending:
        node = makers.get(pending.pop())
        if node is None or node.output[0] in visited or not varying.intersection(node.output):
            continue
        visited.add(node.output[0])
        if is_learned(node):
            head.last_layers.append(node)
        elif node.op_type not in _MEASURES:
            head.nodes.append(node)
            pending.extend(node.input)
    return head


def name_nodes(graph: Any) -> None:
    """Give each node a name of its own, which is how ONNX Runtime is told to leave it."""
    taken, seen = {node.name for node in graph.node}, set()
    for number, node in enumerate(graph.node):
        if not node.name or node.name in seen:
            name = f"{node.op_type}_{number}"
            while name in taken:
                name += "_"
            node.name = name
        seen.add(node.name)


def matching(graph: Any, pattern: str) -> list[Any]:
    """The nodes with this name or type, or whose name fits it as a shell pattern."""
    return [node for node in graph.node if pattern in (node.name, node.op_type) or fnmatchcase(node.name, pattern)]


def unround_outputs(graph: Any, layers: Sequence[str], floats: Iterable[str]) -> None:
    """Take out the Q/DQ pair after each of `layers`, where only outputs and the nodes `floats` read its result."""
    readers, floats, layers_left = defaultdict(list), set(floats), set(layers)
    for node in graph.node:
        for name in node.input:
            readers[name].append(node)
    spare: set[str] = set()
    for layer in (node for node in graph.node if node.name in layers_left):
        chain = [layer]
        for kind in ("QuantizeLinear", "DequantizeLinear"):
            following = readers[chain[-1].output[0]]
            chain += following if [node.op_type for node in following] == [kind] else []
        if len(chain) == 3 and all(node.name in floats for node in readers[chain[2].output[0]]):
            layer.output[0] = chain[2].output[0]
            spare.update(node.name for node in chain[1:])
    _drop(graph.node, spare)
    if not any(attribute.HasField("g") for node in graph.node for attribute in node.attribute):
        read = {name for node in graph.node for name in node.input} | {entry.name for entry in graph.output}
        _drop(graph.initializer, {tensor.name for tensor in graph.initializer} - read)


def drop_weight_inputs(graph: Any) -> None:
    """Old exporters list the weights as inputs too, which keeps them from being folded."""
    _drop(graph.input, {tensor.name for tensor in graph.initializer})


def drop_added_opsets(model: Any, original: set[str]) -> None:
    """ONNX Runtime declares the newest version of every domain that it knows, which an older release refuses."""
    needed = {"", *original, *(node.domain for node in model.graph.node)}
    for opset in [opset for opset in model.opset_import if opset.domain not in needed]:
        model.opset_import.remove(opset)


def _drop(items: Any, names: set[str]) -> None:
    for index in reversed(range(len(items))):
        if items[index].name in names:
            del items[index]
