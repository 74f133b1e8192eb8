import os
import re
import subprocess
import sys

import pytest
from support import ROOT, SAMPLES, needs_shared


@needs_shared
@pytest.mark.skipif(not os.environ.get("PIXFEED_TEST_RESNET"), reason="takes minutes: set PIXFEED_TEST_RESNET=1")
def test_a_pretrained_resnet_keeps_its_answers(tmp_path):
    command = [sys.executable, ROOT / "examples/quantize_resnet.py", SAMPLES / "imagenet", "--work", tmp_path]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert float(re.search(r"by pixfeed: ([\d.]+)% top-1", printed)[1]) >= 95
