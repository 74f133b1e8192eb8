import numpy as np
import pytest
from sources.containers.making import edit, photo, write_zip
from support import encode, texture

import pixfeed as pf


def test_reports_what_a_folder_holds(tmp_path):
    ramp = np.arange(64, dtype=np.uint16).reshape(8, 8)
    files = {
        "a/fast.jpg": photo(0),
        "a/rgb.jpg": encode(texture(24, 32), keep_rgb=True),
        "a/really-gif.jpg": encode(texture(10, 50), "GIF"),
        "a/cut.jpg": photo(1)[:-200],
        "b/empty.png": b"",
        "b/12-bit.png": encode(ramp * 64 + 5, "PNG"),
        "b/16-bit.png": encode(ramp * 1000, "PNG"),
        "b/notes.txt": b"",
        "c/text.jpg": b"text",
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    report = pf.check(tmp_path)
    assert report.count == 8 and report.ignored.paths == (f"{tmp_path}/b/notes.txt",)
    assert [one.key for one in report.broken] == [f"{tmp_path}/{n}" for n in ("a/cut.jpg", "b/empty.png", "c/text.jpg")]
    assert report.formats == {"JPEG": 2, "PNG": 2, "GIF": 1} and report.classes == {"a": 3, "b": 2, "c": 0}
    assert report.sizes == {(24, 32): 2, (10, 50): 1, (8, 8): 2}
    assert report.slow.reasons == {"unusual or huge JPEG": 1, "GIF": 1}
    assert report.narrow.examples == [(f"{tmp_path}/b/12-bit.png", "values span 12 bits")]
    assert report.narrow_range == (5, 4037)


def test_a_stored_zip_member_is_held_to_its_checksum(tmp_path):
    path = write_zip(tmp_path / "a.zip")
    edit(path, path.read_bytes().index(photo(2)) + 15, b"\x09")  # the JPEG's density, so it still decodes
    data = pf.open([pf.open(path)[::-1], path])
    assert [one.index for one in pf.check(data).broken if "checksum" in one.reason] == [3, 8]
    with pytest.raises(pf.DataError, match="checksum"):
        pf.pack(path, tmp_path / "a.rec")


@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_arrays(dtype):
    report = pf.check(pf.open(np.zeros((3, 8, 9, 3), dtype), labels=[4, 4, -1]))
    assert (report.formats, report.sizes, report.slow.count) == ({"array": 3}, {(8, 9): 3}, 0)
    assert (report.classes, report.unlabelled) == ({"4": 2}, 1)


def test_a_window_makes_deep_files_readable(tmp_path):
    (tmp_path / "a.tif").write_bytes(encode(np.full((4, 4), 900, np.float32), "TIFF"))
    assert "value_range" in pf.check(tmp_path).broken[0].reason
    assert not pf.check(tmp_path, value_range=(0, 1000)).broken
