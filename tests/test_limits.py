"""The table of limits against the code, and what a refusal may cost."""

import re
import subprocess
import sys
from pkgutil import resolve_name

import pytest
from support import ROOT

CONSTANTS = """
decoding.options:MAX_PIXELS
decoding.options:MAX_FILE_BYTES
recipe.arguments:MAX_LENGTH
recipe.plan:MAX_SIDE
recipe.classic.opencv_warp:MAX_SIDE recipe.mosaic:MAX_SIZE
recipe.augmenting.views:MAX_VIEWS recipe.augmenting.choosing:MAX_DEPTH
formats.yolo:_MAX_CLASS=recipe.augmenting.mixing:MAX_CLASSES=sources.masks:MAX_VALUE
loader.cpus:MAX_THREADS
loader.loader:MAX_EPOCH_SIZE windowing.sampling:MAX_EPOCH loader.sampling:MAX_UNSIZED
sources.globs:MAX_NAMES
sources.lists.text:LONGEST_LINE
sources.remote.lists:LARGEST_LIST=formats.text_files:MAX_LIST_BYTES
sources.lists.cells:_MOST_TAG_VALUES
formats.text_files:MAX_BYTES formats.yolo_config:_MAX_BYTES
formats.caffe_windows:MAX_BYTES formats.caffe_windows:MAX_NUMBER
formats.recordio:MAX_PAYLOAD
formats.zip:MAX_BYTES formats.zip:BOMB_BYTES formats.zip:BOMB_RATIO
sources.containers.member_index:_MAX_LABEL_BYTES formats.tar:_MAX_EXTENSION_BYTES \
    sources.containers.labelling:MAX_BYTES sources.containers.member_index:_MAX_LINKS
sources.parquet.footer:LARGEST_FOOTER sources.parquet.reading:LARGEST_GROUP
sources.remote.store:_WHOLE_FILE_BYTES
recipe.files:MAX_BYTES recipe.pretrained.finding:MAX_BYTES formats.caffe_text:MAX_NETWORK_BYTES
formats.binary:MAX_FILE_BYTES stats.conventions:MAX_VALUES
formats.mxnet_ndarray:MAX_ARRAYS formats.torch7:MAX_OBJECTS formats.torch7:MAX_DEPTH
calibration.onnx.model:MAX_MODEL_BYTES
"""  # a line for each row, with "=" between those that one figure stands for
UNITS = {"": 1, "MiB": 1 << 20, "GiB": 1 << 30}


def test_the_table_holds_the_codes_constants():
    rows = re.findall(r"^\| (.*) \| (\d.*) \|$", (ROOT / "docs/limits.md").read_text(), re.MULTILINE)
    for (what, cell), line in zip(rows, CONSTANTS.strip().splitlines(), strict=True):
        figures = re.findall(r"(\d(?:,?\d)*) ?([MG]iB)?", cell)
        stated = [{int(digits.replace(",", "")) * UNITS[unit]} for digits, unit in figures]
        assert stated == [{resolve_name(f"pixfeed.{name}") for name in names.split("=")} for names in line.split()], (
            what
        )


@pytest.mark.skipif(sys.platform != "linux", reason="other systems do not cap a process's memory")
def test_refusals_fit_under_a_cap_on_memory_and_cpu_time(tmp_path):
    run = subprocess.run([sys.executable, ROOT / "tests/past_limits.py"], cwd=tmp_path, capture_output=True, text=True)
    assert (run.returncode, run.stdout) == (0, ""), run.stderr
