"""A calibration table for an ONNX model, without a GPU."""

import importlib.metadata
import re
import tempfile
from pathlib import Path

import numpy as np

from pixfeed.calibration.batches import Calibration, Progress
from pixfeed.calibration.onnx.graph import find_head
from pixfeed.calibration.onnx.model import ModelInput, load_float_model
from pixfeed.calibration.onnx.ranges import DEFAULT_METHOD, METHODS, measure_ranges
from pixfeed.calibration.onnx.runtime import explained
from pixfeed.calibration.tensorrt.cache import TableCache
from pixfeed.formats.binary import FilePath
from pixfeed.formats.tensorrt_table import INT8_MAX, Table
from pixfeed.recipe.arguments import choice
from pixfeed.scratch import scratch_in

LAST_WITH_TABLES = "10.16.0"


def compute_table(
    model: FilePath,
    calibration: Calibration,
    out: FilePath | None = None,
    *,
    tensorrt: str | None = None,
    method: str = DEFAULT_METHOD,
    quantize_head: bool = False,
    progress: Progress | None = None,
) -> Table:
    """The scales of the model's float tensors, from ONNX Runtime's ranges. `out` gets the table and a fingerprint.

    `tensorrt` is the release that will read it, as in "10.3.0": by default the one installed, or else 10.16.0.
    The head's tensors get no scale unless `quantize_head` is set, so that TensorRT leaves them in float.
    """
    method, version = choice("method", method, METHODS), _header_version(tensorrt or _installed() or LAST_WITH_TABLES)
    cache = None if out is None else TableCache(out, calibration.arrays, model)
    if cache and cache.path.exists() and cache.path.samefile(Path(model).expanduser()):
        raise ValueError(f"{out} is the model itself. Give the table another name")
    loaded = load_float_model(model)
    entry = ModelInput.of(loaded, model)
    entry.check(calibration)
    # Not optimised, because TensorRT finds the tensors by their names.
    with scratch_in(Path(tempfile.gettempdir())) as scratch, explained(model):
        ranges = measure_ranges(loaded, entry.name, calibration, scratch, method, None, progress)
    head = set() if quantize_head else {name for node in find_head(loaded.graph).nodes for name in node.output}
    scales = {}
    for name in (entry.name, *(name for node in loaded.graph.node for name in node.output)):
        if name in ranges and name not in head:
            reach = float(np.abs(ranges[name].range_value).max())
            if np.isfinite(reach):  # A tensor that is always 0 is exact at any scale but 0.
                scales[name] = float(np.float32((reach or 1) / INT8_MAX))
    table = Table(scales, version)
    if cache:
        cache.write(table.to_bytes())
    return table


def _installed() -> str | None:
    for name in importlib.metadata.packages_distributions().get("tensorrt", ()):
        return importlib.metadata.version(name)
    return None


def _header_version(release: str) -> str:
    if not (match := re.fullmatch(r"(\d+)\.(\d+)(?:\.(\d+))?(?:\..+)?", str(release))):
        raise ValueError(f'tensorrt must be a release such as "10.3.0" or "8.6.1", got {release!r}')
    major, minor, patch = map(int, match.groups("0"))
    if major > 10:
        raise ValueError(f"TensorRT {release} reads no tables. Give it a model from pixfeed quantize --target tensorrt")
    return str(major * (10_000 if major == 10 else 1000) + minor * 100 + patch)
