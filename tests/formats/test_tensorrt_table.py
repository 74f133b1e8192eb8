import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import SHARED, needs_shared

import pixfeed as pf
from pixfeed.formats.tensorrt_table import Table

HEADER = b"TRT-7000-EntropyCalibration2\n"
CLEAN = HEADER + b"input_1: 3c010a14\n(Unnamed Layer* 3) [a: b]:0: 0c010a14\n"


@needs_shared
@pytest.mark.parametrize(
    ("name", "version", "count", "tensor", "scale"),
    [("trt7_frcnn", "7000", 69, "input_image", 0.92374557), ("trt8_yolov5", "8600", 197, "images", 0.00787209)],
)
def test_public_tables(tmp_path, name, version, count, tensor, scale):
    table = Table.load(path := SHARED / f"reference/golden/public/{name}.table")
    assert (table.version, table.algorithm, len(table.scales)) == (version, "EntropyCalibration2", count)
    assert table.scales[tensor] == pytest.approx(scale, rel=1e-6)
    table.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == path.read_bytes()


def test_names_and_ranges():
    ranges = Table.from_bytes(CLEAN).ranges
    assert list(ranges) == ["input_1", "(Unnamed Layer* 3) [a: b]:0"]
    assert ranges["input_1"] == pytest.approx(1.000244)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace(b"\n", b"\r\n"),
        b"\xef\xbb\xbf" + CLEAN.replace(b"\n", b" \n\n"),
        CLEAN.replace(b": 0c", b": c").replace(b"3c010a14", b"3C010A14"),
        CLEAN.rstrip(),
    ],
)
def test_as_editors_save_it(text):
    assert Table.from_bytes(text).to_bytes() == CLEAN


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (b"", "1: expected a header"),
        (b"input 1.5\n", "1: expected a header"),
        (CLEAN.decode().encode("utf-16"), "1: the text is not UTF-8"),
        (HEADER, "2: no tensor"),
        (HEADER + b"a: 0.5\n", "2: expected a tensor's name"),
        (HEADER + b"a: 3c010a145\n", "2: expected a tensor's name"),
        (HEADER + b"a: bc010a14\n", "2: bc010a14 means -0.00787"),
        (HEADER + b"a: 7fc00000\n", "2: 7fc00000 means nan"),
        (CLEAN[:-3], "3: the file ends within a scale"),
        (CLEAN + b"input_1: 3c010a15\n", "4: 'input_1' already has"),
    ],
)
def test_malformed(tmp_path, text, message):
    (tmp_path / "a.table").write_bytes(text)
    with pytest.raises(pf.DataError, match=f"a.table, line {message}"):
        Table.load(tmp_path / "a.table")


NAMES = st.text(st.characters(codec="utf-8", exclude_characters="\r\n\0"), min_size=1)


@given(st.dictionaries(NAMES, st.floats(0, width=32), min_size=1))
def test_round_trip(scales):
    table = Table(scales, "10.x-rc", "MinMaxCalibration")
    assert Table.from_bytes(table.to_bytes()) == table


@pytest.mark.parametrize(
    "table", [Table(scales, "1") for scales in ({"a\nb": 1}, {"\0": 1}, {"a": -1}, {})] + [Table({"a": 1}, "")]
)
def test_what_could_not_be_read_is_not_written(tmp_path, table):
    with pytest.raises(ValueError):
        table.save(tmp_path / "a.table")
    assert not list(tmp_path.iterdir())
