import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import encode, texture

import pixfeed as pf
from pixfeed.formats.caffe_windows import read_windows

TEXT = """\
# 0
a.png
3
20
30
3
4 0.700 1 2 10 12
4 0.4 -3 0 29 19
0 0.000 5 5 5 5
# 1
empty.png
3
20
30
0
# 2
b#1.png
3
20
30
1
2 1 0 0 9 9
"""


@pytest.fixture
def opened(tmp_path):
    (tmp_path / "a.png").write_bytes(encode(texture(20, 30), "PNG"))

    def open_text(text=TEXT, **options):
        (tmp_path / "windows.txt").write_bytes(text.encode())
        return pf.open(tmp_path / "windows.txt", **options)

    return open_text


@pytest.mark.parametrize(
    "text",
    [
        TEXT,
        "\ufeff" + TEXT.replace("\n", "\r\n"),
        TEXT.replace("\n", "\r"),
        TEXT.replace("\n", " "),
        TEXT.replace(" ", "\t").strip(),
        "\n" + TEXT.replace("\n", " \n\n").replace("# ", "#"),
        TEXT.replace(" ", "\n"),
    ],
)
def test_any_whitespace_separates(opened, text, tmp_path):
    data = opened(text)
    assert data.corners.tolist() == [[1, 2, 11, 13], [-3, 0, 30, 20], [5, 5, 6, 6], [0, 0, 10, 10]]
    assert (data.labels.tolist(), data.indices.tolist()) == ([4, 0, 0, 2], [0, 0, 0, 2])
    assert (data[3].key, data[3].boxes.tolist()) == (f"{tmp_path}/b#1.png, window [0, 0, 10, 10]", [[0, 0, 10, 10]])
    assert "4 windows of 3 images" in repr(data)


def test_thresholds_are_compared_in_single_precision(opened):
    assert opened(fg_threshold=0.7, bg_threshold=0.4).labels.tolist() == [4, -1, 0, 2]
    with pytest.raises(ValueError, match="fg_threshold"):
        opened(fg_threshold=50)


def test_root_and_classes(opened, tmp_path):
    assert opened(classes=list("abcde")).classes == list("abcde")
    with pytest.raises(pf.DataError, match="label 4"):
        opened(classes=list("abc"))
    with pytest.raises(pf.DataError, match="root="):
        opened(root=tmp_path.parent)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.4", "0,4", "line 8: overlap must be a number, got '0,4'"),
        ("0.4", "nan", "line 8: a number is not finite"),
        ("-3", "1_0", "line 8: x1 must be a number"),
        ("-3", "2.5", "line 8: only the overlap"),
        ("-3", "30", "line 8: the window ends before it starts"),
        ("-3", "-99999999999", "line 8: .*beyond"),
        ("4 0.700", "0 0.700", "line 7: a foreground window needs a class"),
        ("30\n3\n", "30\n4\n", "line 6: 4 windows are announced, but 18 numbers"),
        ("30\n3\n", "30\n99999999999\n", "line 6: 99,999,999,999 windows"),
        ("30\n3\n", "30\n2\n", 'line 9: expected "#"'),
        ("b#1", "b 1", "line 17: .*cannot hold spaces"),
        ("0 9 9\n", "0 9", "line 22: the file ends where the y2 of window 1"),
        ("# 0\n", "My windows\n# 0\n", 'line 1: expected "#"'),
    ],
)
def test_a_fault_is_named_with_its_line(opened, old, new, message):
    with pytest.raises(pf.DataError, match=rf"windows\.txt, {message}"):
        opened(TEXT.replace(old, new))


@settings(max_examples=150)
@given(st.integers(0, len(TEXT)), st.integers(0, 6), st.binary(max_size=3) | st.sampled_from([b"#", b"\n", b"-", b"9"]))
def test_damage_gives_sound_windows_or_a_data_error(tmp_path_factory, at, lost, put):
    path = tmp_path_factory.getbasetemp() / "damaged-windows.txt"
    path.write_bytes(TEXT.encode()[:at] + put + TEXT.encode()[at + lost :])
    try:
        file = read_windows(path)
    except pf.DataError as error:
        message = str(error)
    else:
        assert file.counts.sum() == len(file.corners)
        assert np.all(file.corners[:, 2:] > file.corners[:, :2])
        return
    assert f"{path}, line " in message


def test_a_list_with_a_numbered_comment_is_no_window_file(opened):
    assert not hasattr(opened("# 2020\na.png 1 0\n"), "corners")
