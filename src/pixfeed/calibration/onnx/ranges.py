"""The range of each tensor over the calibration images, measured by ONNX Runtime in bounded memory."""

import io
from collections.abc import Sequence
from contextlib import redirect_stdout
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from pixfeed.calibration.batches import Calibration, Progress
from pixfeed.calibration.onnx.runtime import library

METHODS = {"minmax": "MinMax", "percentile": "Percentile"}
DEFAULT_METHOD = "minmax"


def measure_ranges(
    model: Any,
    input_name: str,
    calibration: Calibration,
    scratch: Path,
    method: str,
    op_types: Sequence[str] | None,
    progress: Progress | None,
) -> Any:
    """ONNX Runtime's `TensorsData`, for the tensors at nodes of `op_types` (None: all)."""
    calibrate = library("onnxruntime.quantization.calibrate")
    # It writes beside the model that it is given, so it gets a copy.
    (copy := scratch / "measured.onnx").write_bytes(model.SerializeToString())
    calibrator = calibrate.create_calibrator(
        copy, op_types, str(scratch / "augmented.onnx"), calibrate.CalibrationMethod[METHODS[method]]
    )
    with redirect_stdout(io.StringIO()) as chatter:
        # It keeps every tensor until its reader ends, so each reader has one batch.
        for images in calibration.arrays():
            calibrator.collect_data(SimpleNamespace(get_next=iter([{input_name: images}, None]).__next__))
            chatter.seek(0)
            if progress:
                progress(len(images))
        return calibrator.compute_data()
