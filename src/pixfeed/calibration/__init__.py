"""INT8 calibration. Importing it loads no extra."""

from pixfeed.calibration.batches import Calibration
from pixfeed.calibration.onnx.comparing import Comparison, compare
from pixfeed.calibration.onnx.model import ModelInput, model_input
from pixfeed.calibration.onnx.quantizing import Quantized, quantize
from pixfeed.calibration.tensorrt.computing import compute_table
from pixfeed.formats.tensorrt_table import Table

__all__ = [
    "Calibration",
    "Comparison",
    "ModelInput",
    "Quantized",
    "Table",
    "compare",
    "compute_table",
    "model_input",
    "quantize",
]
