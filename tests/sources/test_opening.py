import io
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image
from support import encode, texture

import pixfeed as pf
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
    with pytest.raises(DataError, match=r"1\.xml is empty\. Write"):
        sources.open("cat/1.xml")
    for wrong in None, 3, b"cat", {"cat/1.jpg"}, {"a": 1}, [("cat/1.jpg", 0)]:
        with pytest.raises(TypeError):
            sources.open(wrong)


def test_opening_loads_no_compiler(photos):
    code = "import sys; from pixfeed import sources; sources.open('.').fingerprint(); sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


PIXELS = np.zeros((8, 8, 3), np.uint8)


@pytest.mark.parametrize(
    ("value", "remedy"),
    [
        ([PIXELS] * 3, r"np\.stack"),
        ([PIXELS[..., 0]] * 3, r"np\.stack"),
        ([Image.fromarray(PIXELS)], "Pillow images"),
        (Image.fromarray(PIXELS), r"recipe\(image\)"),
        ([encode(PIXELS)], "PyTorch Dataset"),
        (io.BytesIO(encode(PIXELS)), "Pass its path"),
        ([("a.jpg", 0), ("b.jpg", 1)], r"pf\.open\(paths, labels=labels\)"),
        ([("a.jpg", "cat")], r"pf\.open\(paths, labels=labels\)"),
        ((np.stack([PIXELS] * 5), np.arange(5)), r"pf\.open\(images, labels=labels\)"),
        (list(sources.open(PIXELS[None])), "Index their source"),
    ],
)
def test_what_is_no_data_set_gets_its_own_remedy(value, remedy):
    with pytest.raises(TypeError, match=remedy):
        sources.open(value)


def test_a_loader_is_refused_without_spending_an_epoch():
    loader = pf.Loader(pf.open(PIXELS[None]), pf.Recipe(), 1)
    for takes_data in pf.open, pf.check, pf.fit_stats:
        with pytest.raises(TypeError, match=r"Pass loader\.data"):
            takes_data(loader)
    assert loader.epoch == 0


def test_a_data_set_that_wraps_another_is_no_loader():
    class Wrapper(pytest.importorskip("torch.utils.data").Dataset):
        dataset, batch_size = (encode(PIXELS),), 4

        def __len__(self):
            return 1

        def __getitem__(self, index):
            return self.dataset[index], 3

    assert pf.open(Wrapper()).labels.tolist() == [3]


def test_a_data_frame_is_opened_by_its_columns(photos):
    table = pytest.importorskip("pandas").DataFrame({"path": ["cat/1.jpg", "dog/3.jpg"], "label": ["pug", "manx"]})
    with pytest.raises(TypeError, match="Pass its columns"):
        sources.open(table)
    assert sources.open(table["path"], labels=table["label"]).labels.tolist() == [1, 0]


@pytest.mark.parametrize(("name", "remedy"), [("a.xlsx", "as CSV"), ("a.jsonl", "as CSV"), ("obj.data", "Darknet")])
def test_another_programs_file_gets_its_own_remedy(photos, name, remedy):
    (photos / name).write_text("classes = 2")
    with pytest.raises(DataError, match=remedy):
        sources.open(name)


def test_slips_of_the_pen(photos):
    for wrong, meant in {"clases": "classes", "label": "labels", "mask": "masks", "spilt": "split"}.items():
        with pytest.raises(TypeError, match=rf"{wrong}= does not apply .* Did you mean {meant}=\?"):
            sources.open(photos, **{wrong: "cat"})
    with pytest.raises(TypeError, match=r"pf\.Recipe"):
        sources.open(photos, transform=str)
    for wrong in "cat/depe", "cats/deep":
        with pytest.raises(FileNotFoundError, match=r"Did you mean .*/cat/deep\?"):
            sources.open(wrong)
    with pytest.raises(FileNotFoundError, match=r"cats/none$"):
        sources.open("cats/none")
