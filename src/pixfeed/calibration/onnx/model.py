"""An ONNX file, and the input that it expects."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pixfeed.calibration.onnx.runtime import explained, library
from pixfeed.errors import DataError
from pixfeed.formats.binary import FilePath
from pixfeed.rendering.recipe import Recipe
from pixfeed.sources.wording import some

if TYPE_CHECKING:
    from pixfeed.calibration.batches import Calibration

MAX_MODEL_BYTES = 2_000_000_000  # A protobuf message holds 2 GiB.
_QUANTIZED_OPS = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QLinearConv", "QLinearMatMul"}


@dataclass(frozen=True, slots=True)
class ModelInput:
    """A model's one input. None stands for a dimension of any length."""

    model: str
    name: str
    shape: tuple[int | None, ...]
    dtype: str

    @staticmethod
    def of(model: Any, path: FilePath) -> ModelInput:
        weights = {tensor.name for tensor in model.graph.initializer}
        inputs = [entry for entry in model.graph.input if entry.name not in weights]
        if len(inputs) != 1:
            names = some([entry.name for entry in inputs]) or "none"
            raise DataError(f"{path} has {len(inputs)} inputs ({names}). Export it with the images as its only input.")
        tensor, name = inputs[0].type.tensor_type, inputs[0].name
        lengths = tuple(dim.dim_value if dim.dim_value > 0 else None for dim in tensor.shape.dim)
        shape = lengths if tensor.HasField("shape") else (None,) * 4
        if len(shape) != 4 or not tensor.elem_type:
            raise DataError(
                f"{path}: the input {name!r} has the shape {_shown(shape)}, which is no batch of images. "
                "Export it with an input of (N, C, H, W) or (N, H, W, C)."
            )
        with explained(path):
            dtype = library("onnx").helper.tensor_dtype_to_np_dtype(tensor.elem_type).name
        return ModelInput(str(path), name, shape, dtype)

    @property
    def batch_size(self) -> int:
        """The one that the model demands, or else 1."""
        return self.shape[0] or 1

    def check(self, calibration: Calibration) -> None:
        """Raise unless the model takes every batch. Decoding them all is quick beside running the model on them."""
        if calibration.recipe.dtype != self.dtype:
            raise ValueError(
                f"{self.model} takes {self.dtype}, and the recipe gives {calibration.recipe.dtype}. "
                f'Use a recipe with dtype="{self.dtype}"'
            )
        if calibration.shape:
            self._check_shape((calibration.batch_size, *calibration.shape), calibration.recipe, "")
        for number, images in enumerate(calibration.arrays()):
            key = calibration.data.key(calibration.indices.item(number * len(images)))
            self._check_shape(images.shape, calibration.recipe, f" for {key}")

    def _check_shape(self, shape: tuple[int, ...], recipe: Recipe, where: str) -> None:
        if self._takes(shape):
            return
        n, a, b, c = shape
        other, turned = ("HWC", (n, b, c, a)) if recipe.layout == "CHW" else ("CHW", (n, c, a, b))
        if self._takes((self.batch_size, a, b, c)):
            remedy = f"Pass batch_size={self.batch_size}"
        elif self._takes(turned):
            remedy = f'Use a recipe with layout="{other}"'
        else:
            remedy = "Use the recipe that the model was made for"
        raise ValueError(
            f"{self.model} takes {self.name!r} as {_shown(self.shape)}, and the recipe gives {_shown(shape)}{where}. "
            f"{remedy}"
        )

    def _takes(self, shape: tuple[int, ...]) -> bool:
        return all(wanted in (None, length) for wanted, length in zip(self.shape, shape, strict=True))


def model_input(path: FilePath) -> ModelInput:
    """The name, shape and type of an ONNX model's input."""
    return ModelInput.of(_parse(path), path)


def load_float_model(path: FilePath) -> Any:
    """The model with all its weights in memory."""
    if (size := stored_bytes(path)) > MAX_MODEL_BYTES:
        raise DataError(f"{path} holds {size:,} bytes, over the limit of 2 GB. Give pf.Calibration to a quantiser.")
    model = _parse(path)
    if found := _QUANTIZED_OPS.intersection(node.op_type for node in model.graph.node):
        raise DataError(f"{path} is quantised already: it has {min(found)} nodes. Give the float model.")
    with explained(path):
        library("onnx").load_external_data_for_model(model, str(Path(path).expanduser().parent))
    return model


def stored_bytes(path: FilePath) -> int:
    return sum(file.stat().st_size for file in (*external_files(path), Path(path).expanduser()))


def external_files(path: FilePath) -> list[Path]:
    """The files beside a model that hold its weights."""
    entries = (entry for tensor in _tensors(_parse(path).graph) for entry in tensor.external_data)
    folder = Path(path).expanduser().parent
    files = [folder / name for name in sorted({entry.value for entry in entries if entry.key == "location"})]
    for file in files:
        if not file.is_file():
            raise DataError(f"{path} keeps weights in {file}, which is missing. Copy it along with the model.")
    return files


def _tensors(graph: Any) -> Iterator[Any]:
    yield from graph.initializer
    for attribute in (attribute for node in graph.node for attribute in node.attribute):
        yield from (attribute.t, *attribute.tensors)
        for inner in (attribute.g, *attribute.graphs):
            yield from _tensors(inner)


def _parse(path: FilePath) -> Any:
    onnx, file = library("onnx"), Path(path).expanduser()
    if not file.is_file():
        raise FileNotFoundError(f"There is no model file {path}")
    model = onnx.ModelProto()
    try:
        if file.stat().st_size < 1 << 31:
            model.ParseFromString(file.read_bytes())
    except library("google.protobuf.message").DecodeError:
        model.Clear()
    if not model.graph.node or not model.opset_import:
        raise DataError(f"{path} is no ONNX model, or is cut short. Export it to ONNX, or copy it again.")
    return model


def _shown(shape: tuple[int | None, ...]) -> str:
    return f"({', '.join(str(length or 'any') for length in shape)})"
