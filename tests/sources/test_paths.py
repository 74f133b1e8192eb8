import ntpath
import os
from types import SimpleNamespace

import numpy as np

from pixfeed.sources import paths


def test_on_windows_the_root_is_not_put_before_a_drive_or_a_share(monkeypatch):
    monkeypatch.setattr(paths, "os", SimpleNamespace(**vars(os) | {"name": "nt", "path": ntpath}))
    table = paths.PathTable.from_names(r"C:\data", ["cat/0.jpg", r"D:\1.jpg", r"\\host\share\2.jpg"])
    names = table.ranges(np.arange(3)).paths.tobytes().decode().split("\0")
    assert names == [r"C:\data\cat/0.jpg", r"D:\1.jpg", r"\\host\share\2.jpg", ""]
