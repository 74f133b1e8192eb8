"""The quick part of fuzz.py. It runs in a process of its own, which a guard page may kill."""

import json
import os
import subprocess
import sys

import pytest
from support import ROOT

pytestmark = pytest.mark.skipif(os.name != "posix", reason="guard pages are made with mprotect")


def python(*arguments):
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT / "tests"), *sys.path])}
    return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)


def fuzz(kind, cases):
    result = python("-m", "kernels.fuzz", kind, "0", str(cases))
    assert result.returncode == 0, result.stdout + result.stderr
    return json.loads(result.stdout)


def test_damaged_jpegs_give_pillows_pixels_or_an_error():
    counts = fuzz("jpeg", 1000)
    assert min(counts[f"whole: {route}"] for route in ("fast", "pillow", "error")) > 200
    assert counts["errors where Pillow has pixels"] == 0


@pytest.mark.parametrize("kind", ["png", "multiscan", "webp", "uncompressed"])
def test_damaged_files_of_other_formats_give_pillows_pixels_or_an_error(kind):
    counts = fuzz(kind, 150)
    assert min(counts["whole: fast"], counts["whole: error"]) > 10


def test_random_recipes_stay_within_their_buffers():
    assert fuzz("recipes", 400)["images"] > 400


@pytest.mark.parametrize(("at_start", "offset"), [(False, 100), (True, -1)])
def test_one_byte_outside_is_fatal(at_start, offset):
    program = f"""
import ctypes, resource
from kernels.guards import guarded
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
memory = guarded(100, {at_start})
ctypes.memset(memory.ctypes.data + {offset}, 0, 1)
"""
    assert python("-c", program).returncode < 0
