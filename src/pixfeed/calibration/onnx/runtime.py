"""ONNX and ONNX Runtime, loaded on first use."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from pixfeed.errors import DataError
from pixfeed.extras import require
from pixfeed.formats.binary import FilePath

FATAL_ONLY = 4  # Its errors also come as exceptions.


def library(module: str) -> Any:
    # By default ONNX Runtime reports its use to Microsoft, which nobody who calls pixfeed has asked for.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    return require(module, extra="onnx", purpose="Working with ONNX models")


def session_options(threads: int | None = None) -> Any:
    options = library("onnxruntime").SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = FATAL_ONLY, threads or 0
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # Two sessions take turns.
    return options


def open_session(model: FilePath | bytes, options: Any, **more: Any) -> Any:
    source = model if isinstance(model, bytes) else os.path.expanduser(model)
    return library("onnxruntime").InferenceSession(source, options, ["CPUExecutionProvider"], **more)


@contextmanager
def explained(model: FilePath) -> Iterator[None]:
    """Name the model in the libraries' errors, which have no common base."""
    try:
        yield
    except DataError, OSError, ImportError, MemoryError:
        raise
    except Exception as error:
        reason = " ".join(str(error).split()).rstrip(".") or type(error).__name__
        raise DataError(f"{model} cannot be used: {reason:.600}. Check that it runs in ONNX Runtime.") from error
