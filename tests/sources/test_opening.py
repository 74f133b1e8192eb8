import subprocess
import sys

import numpy as np
import pytest
from support import encode, texture

from pixfeed import sources
from pixfeed.errors import DataError


@pytest.fixture
def photos(tmp_path, monkeypatch):
    root = tmp_path / "photos [old]"
    for name in "cat/1.jpg", "cat/deep/2.png", "cat/._1.jpg", "cat/1.xml", "dog/3.jpg", "__MACOSX/1.jpg":
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    monkeypatch.chdir(root)
    return root


def files(data):
    return [sample.key.rpartition("/")[2] for sample in data]


def test_globs(photos):
    assert files(sources.open("*/*.jpg")) == files(sources.open(photos / "*/*")) == ["1.jpg", "3.jpg"]
    assert files(sources.open("**")) == files(sources.open(["cat/**", "d*"])) == ["1.jpg", "2.png", "3.jpg"]
    assert sources.open("*/*").ignored.paths == (str(photos / "cat/1.xml"),)
    assert sources.open("*/*.jpg", labels=lambda path: path.split("/")[-2]).classes == ["cat", "dog"]
    with pytest.raises(FileNotFoundError, match=r"Nothing matches .*\*\.gif"):
        sources.open("*.gif")


def test_lists_of_paths_keep_their_order(photos):
    paths = ["dog/3.jpg", photos / "cat/1.jpg", "gone.jpg"]
    expected = [sources.Sample(str(photos / path), label) for path, label in zip(paths, [1, 0, 1], strict=True)]
    for form in list, iter, lambda paths: np.array(paths, object), lambda paths: np.array(paths, str):
        assert list(sources.open(form(paths), labels=["y", "x", "y"])) == expected
    assert sources.open(["3.jpg"], root="dog")[0].key == str(photos / "dog/3.jpg")
    for wrong, message in ([], "empty"), (["3.jpg"], "root="), ([""], "root="):
        with pytest.raises((DataError, ValueError), match=f"{message}|empty"):
            sources.open(wrong)


def test_one_image_is_known_by_name_or_content(photos):
    (photos / "download").write_bytes(encode(texture(4, 4)))
    assert files(sources.open("cat/1.jpg")) == ["1.jpg"]
    assert files(sources.open("download")) == ["download"]
    assert sources.open(["download", "download"], labels=[4, 5]).labels.tolist() == [4, 5]


def test_dots_are_resolved_as_the_system_does(photos):
    (photos / "link").symlink_to("cat/deep")
    assert sources.open("link/../1.jpg")[0].key == str(photos / "cat/1.jpg")


def test_an_option_that_does_not_apply_is_an_error(photos):
    for path in ".", "cat/1.jpg", "*/*.jpg", ["cat", "dog"], np.ones((1, 8, 8), np.uint8), sources.open("."):
        for option in "root", "path_column", "lables":
            with pytest.raises(TypeError, match=f"{option}= does not apply"):
                sources.open(path, **{option: "."})


def test_what_is_no_data_set(photos):
    with pytest.raises(FileNotFoundError, match=r"old\]/trian"):
        sources.open("trian")
    with pytest.raises(DataError, match=r"1\.xml is empty\. Looked for .*a folder of images"):
        sources.open("cat/1.xml")
    for wrong in None, 3, b"cat", {"cat/1.jpg"}, {"a": 1}, [("cat/1.jpg", 0)]:
        with pytest.raises(TypeError):
            sources.open(wrong)


def test_opening_loads_no_compiler(photos):
    code = "import sys; from pixfeed import sources; sources.open('.').fingerprint(); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
