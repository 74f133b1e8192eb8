import csv
import os
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SAMPLES, SHARED, needs_shared

from pixfeed import sources
from pixfeed.errors import DataError

NAMES = ["a.jpg", "b c.PNG", "猫/d.jpeg"]


@pytest.fixture
def opened(tmp_path):
    """Opens a list that lies beside three images."""
    (tmp_path / "猫").mkdir()
    for name in NAMES:
        (tmp_path / name).touch()

    def open_list(text, name="list.txt", **options):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return sources.open(tmp_path / name, **options)

    return open_list


def names(data, root):
    return [os.path.relpath(sample.key, root) for sample in data]


NUMBERED = {
    "caffe": "a.jpg 3\nb c.PNG 0\n猫/d.jpeg 10\n",
    "untidy caffe": '# made by a.py\n\n  a.jpg \t 3 \n"b c.PNG"  0\n\n# b.jpg 4\n猫\\d.jpeg 10',
    "caffe with a header": "path label\na.jpg 3\nb c.PNG 0\n猫/d.jpeg 10\n",
    "mxnet": "7\t3.000000\ta.jpg\n1\t0.000000\tb c.PNG\n2\t10.000000\t猫/d.jpeg\n",
    "csv": "file,grade\na.jpg,3\nb c.PNG,0\n猫/d.jpeg,10\n",
    "csv without a header": "a.jpg, 3\nb c.PNG, 0\n猫/d.jpeg, 10\n",
    "tsv with the label first": "Label\tImage\n3\ta.jpg\n0\tb c.PNG\n10\t猫/d.jpeg\n",
    "pandas": ",id,filename,y\n0,5,a.jpg,3.0\n1,6,b c.PNG,0.0\n2,7,猫/d.jpeg,10.0\n",
    "spreadsheet": 'sep=;\nMy photos;;\n;;\n"File";"Y";\n"a.jpg";"3";\n;;\nb c.PNG;0;\n猫/d.jpeg;10;\n;;\n',
    "concatenated": "file,y\na.jpg,3\nfile,y\nb c.PNG,0\n猫/d.jpeg,10\n",
    "ids": "id_code,diagnosis\na,3\nb c,0\n猫/d,10\n",
    "ids under a title": "Eyes, 2019\nID,diagnosis\na,3\nb c,0\n猫/d,10\n",
    "ids under other names": "scan,diagnosis\na,3\nb c,0\n猫/d,10\n",
    "ids without a header": "a,3\nb c,0\n猫/d,10\n",
    "ids and blanks": "a 3\nb c 0\n猫/d 10\n",
    "ids among other columns": 'patient,image_name,note,target\np,a,"x\ny",3\nq,b c,,0\nr,猫/d,z,10\n',
}


@pytest.mark.parametrize("saved", [str, lambda t: "\ufeff" + t.replace("\n", "\r\n"), lambda t: t.replace("\n", "\r")])
@pytest.mark.parametrize("kind", NUMBERED)
def test_every_form_gives_the_same_samples(opened, tmp_path, kind, saved):
    data = opened(saved(NUMBERED[kind]))
    assert (names(data, tmp_path), data.labels.tolist(), data.classes) == (NAMES, [3, 0, 10], [])
    assert data.labels.dtype == np.int64


@pytest.mark.parametrize(
    "text",
    ["a.jpg\nb c.PNG\n猫/d.jpeg", "filename\na.jpg\nb c.PNG\n猫/d.jpeg\n", "id\na\nb c\n猫/d\n", "a\nb c\n猫/d\n"],
)
def test_lists_without_labels(opened, tmp_path, text):
    data = opened(text)
    assert (names(data, tmp_path), data.labels.tolist()) == (NAMES, [-1] * 3)


@pytest.mark.parametrize(
    "text", ["id,breed\na,pug\nb c,great dane\n猫/d,\n", "a.jpg pug\nb c.PNG great dane\n猫/d.jpeg\n"]
)
def test_names_are_numbered_in_sorted_order(opened, text):
    data = opened(text)
    assert (data.classes, data.labels.tolist()) == (["great dane", "pug"], [1, 0, -1])
    assert opened(text, classes=["pug", "x", "great dane"]).labels.tolist() == [0, 2, -1]
    with pytest.raises(DataError, match=r"list\.txt, line [23]: the class 'great dane'"):
        opened(text, classes=["pug"])


def test_a_comma_may_be_part_of_a_path(opened, tmp_path):
    assert names(opened("Li, Jo/1.jpg\nNg, Al/1.jpg\n", root=tmp_path), tmp_path) == ["Li, Jo/1.jpg", "Ng, Al/1.jpg"]
    assert opened("Li, Jo/1.jpg 4\n", root=tmp_path).labels.tolist() == [4]


def test_classes_names_numbers_or_matches_them(opened):
    assert opened("a.jpg 1\na.jpg 0\n", classes=["x", "y"]).labels.tolist() == [1, 0]
    assert opened("file,y\na.jpg,10\na.jpg,2\n", classes=["1", "10", "2"]).labels.tolist() == [1, 2]
    with pytest.raises(DataError, match="line 2: the label 2 is not"):
        opened("a.jpg 1\na.jpg 2\n", classes=["x", "y"])


def test_several_columns(opened):
    table = "id,rust,scab,age,site,sex\na,1,0,0.5,arm,f\nb c,0,1,,leg,m\n"
    with pytest.raises(DataError, match=r"'rust', 'scab', 'age', 'site', 'sex'.*labels="):
        opened(table)
    data = opened(table, labels=["Scab", "rust"])
    assert (data.classes, data.labels.tolist(), data.labels.dtype) == (["scab", "rust"], [[0, 1], [1, 0]], np.float32)
    np.testing.assert_array_equal(opened(table, labels="age").labels, [0.5, np.nan])
    data = opened(table, labels=["site", "sex"])
    assert np.array(data.classes)[data.labels].tolist() == [["arm", "f"], ["leg", "m"]]
    assert opened(table, labels=False).labels.tolist() == [-1, -1]
    assert opened("id,rust,scab\na,1,0\n").classes == ["rust", "scab"]
    assert opened("0\t1.5\t2\ta.jpg\n").labels.tolist() == opened("a.jpg 1.5 2\n").labels.tolist() == [[1.5, 2]]
    with pytest.raises(ValueError, match=r"no column 'breed'.*'rust'"):
        opened(table, labels="breed")
    with pytest.raises(DataError, match="'site' holds names"):
        opened(table, labels=["site", "age"])


def test_several_labels_in_a_cell(opened):
    table = "Id,Target\na,10 2\nb c,2 3\n猫/d,3\n"
    with pytest.raises(DataError, match="label_separator"):
        opened(table)
    data = opened(table, label_separator=" ")
    assert (data.classes, data.labels.tolist()) == (["2", "3", "10"], [[1, 0, 1], [1, 1, 0], [0, 1, 0]])


def test_two_columns_of_images_need_a_choice(opened, tmp_path):
    with pytest.raises(DataError, match="path_column"):
        opened("left,right\na.jpg,b c.PNG\n")
    data = opened("left,right\na.jpg,b c.PNG\n", path_column="right")
    assert (names(data, tmp_path), data.labels.tolist()) == (["b c.PNG"], [-1])


def test_validation_lists_take_the_training_numbers(opened):
    opened("id,breed\na,pug\na,akita\n", "train.csv")
    data = opened("id,breed\na,pug\n", "val.csv")
    assert (data.classes, data.labels.tolist()) == (["akita", "pug"], [1])


@pytest.mark.parametrize(
    ("text", "line"),
    [
        ("a.jpg 1\n\na.jpg\na.jpg 2\n", 3),
        ("a.jpg\na.jpg 1\na.jpg 2\n", 1),
        ("a.jgp 1\na.jpg 1\na.jpg 2\n", 1),
        ("a.jpg 1\na.jpg 2\na.jpg l\n", 3),
        ("a.jpg 1\na.jpg 2\nTotal: 2\n", 3),
        ("id,y\na,1\na,2\nTotal,3\n", 4),
        ("a.jpg 1\na.jpg 2 3\na.jpg 2\n", 2),
        ("file,y\n,5\na.jpg,1\na.jpg,2\n", 2),
        ("file,y\na.jpg,1\na.jpg,0,5\na.jpg,2\n", 3),
        ('file,note,label\na.jpg,"x\ny",1\na.jpg,,1e999\na.jpg,,2\n', 4),
        ("0\t1\ta.jpg\n1\ta.jpg\n2\t2\ta.jpg\n", 2),
    ],
)
def test_a_bad_line_is_named_or_skipped(opened, tmp_path, text, line):
    with pytest.raises(DataError, match=rf"list\.txt, line {line}: "):
        opened(text)
    data = opened(text, on_error="skip")
    assert (names(data, tmp_path), data.labels.tolist()) == (["a.jpg"] * 2, [1, 2])
    assert data.ignored.count == 1
    assert f"line {line}: " in data.ignored.paths[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a.jpg 1\ncafé.jpg 2\n".encode("cp1252"), "line 2: .* UTF-8"),
        ("a.jpg 1\n".encode("utf-16"), "line 1: .* UTF-8"),
        ('file,y\na.jpg,1\na.jpg,"2\na.jpg,3\n', "line 3: .*quotation mark"),
        ("file;y\na.jpg;0,5\na.jpg;1,5\n", "line 2: .*'0,5'"),
        ("file;x;y\na.jpg;1;0,5\na.jpg;2;1,5\n", "line 2: .*'0,5'"),
        ("file,y\na.jpg,pug\na.jpg,A\na.jpg,a\na.jpg,Pug\n", "line 5: .*'Pug'.*spelling"),
        ("file,xmin,ymin,class\na.jpg,1,2,cat\n", "boxes"),
        ("image,label\n", "no rows"),
        ("\n\n", "no data set"),
        ("Dear reader,\nthis is prose.\n", "no data set.*Looked for"),
        ('{"file": "a.jpg"}', "no data set.*Looked for"),
        (b"\0\1\2", "no data set.*Looked for"),
        ("x.jpg 1\n", r"line 1: .*'x\.jpg'.*root="),
        pytest.param("a" * 2_000_000, "longer than", id="endless"),
    ],
)
def test_refusals_name_the_cause(opened, text, message):
    with pytest.raises(DataError, match=rf"list\.txt.*{message}"):
        opened(text)


def test_ids_that_are_missing_or_unclear(opened, tmp_path):
    assert names(opened("id,y\nb c,1\ngone,2\n"), tmp_path) == ["b c.PNG", "gone.PNG"]
    (tmp_path / "a.png").touch()
    with pytest.raises(DataError, match=r"line 2: 'a' may be any of 'a\.jpg', 'a\.png'"):
        opened("id,y\na,1\n")


def test_images_are_found_near_the_list_and_never_in_another_split(opened, tmp_path):
    for folder in "train_images", "test/test":
        (tmp_path / folder).mkdir(parents=True)
        (tmp_path / folder / "007.jpg").touch()
    assert names(opened("id\n007\n", "train.csv"), tmp_path) == ["train_images/007.jpg"]
    assert names(opened("id\n007\n", "test.csv"), tmp_path) == ["test/test/007.jpg"]
    for name in "val.csv", "labels.csv":
        with pytest.raises(DataError, match="root="):
            opened("id\n007\n", name)
    assert names(opened("id\n007\n", "val.csv", root=tmp_path / "train_images"), tmp_path) == ["train_images/007.jpg"]


WORDS = st.text("ab é猫,;'\"-#.", min_size=1, max_size=6).map(lambda word: f"x{word}x")


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(WORDS, WORDS), min_size=1, max_size=6), st.sampled_from(",;\t"), st.sampled_from([1, 900]))
def test_whatever_the_csv_module_writes_is_read_back(tmp_path_factory, rows, delimiter, repeats):
    root = tmp_path_factory.mktemp("table")
    rows = [(f"{name}.jpg", "two\nlines" * (index % 2), label) for index, (name, label) in enumerate(rows)] * repeats
    with (root / "t.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter).writerows([("file", "note", "label"), *rows])
    data = sources.open(root / "t.csv", root=root)
    assert [(s.key, data.classes[s.label]) for s in data] == [(f"{root}/{name}", label) for name, _, label in rows]


@settings(max_examples=300, derandomize=True, deadline=None)
@given(
    st.lists(st.sampled_from(["a.jpg", "a", "id", "label", "1", "0.5", *' ,;\t"#\n\n\n']), max_size=25), st.booleans()
)
def test_any_text_opens_or_is_refused(tmp_path_factory, words, skip):
    root = tmp_path_factory.getbasetemp() / "any-text"
    root.mkdir(exist_ok=True)
    (root / "a.jpg").touch()
    (root / "list").write_text("".join(words))
    try:
        data = sources.open(root / "list", on_error="skip" if skip else "raise")
    except DataError as error:
        assert str(root / "list") in str(error)
    else:
        assert len(list(data)) == len(data.labels) > 0


def test_line_numbers_hold_across_blocks(opened):
    with pytest.raises(DataError, match="line 30002: "):
        opened("file,note,label\n" + 'a.jpg,,1\na.jpg,"x\ny",1\n' * 10_000 + "a.jpg\n")


def test_memory_is_small_and_stays_flat_over_epochs(opened, tmp_path):
    count = 50_000
    text = "".join(f"class{n % 100:03}/{n:08}.jpg {n % 100}\n" for n in range(count)).encode()
    opened("a.jpg 1\n")
    tracemalloc.start()
    try:
        data = opened(text, root=tmp_path)
        held, peak = tracemalloc.get_traced_memory()
        objects = sum(statistic.count for statistic in tracemalloc.take_snapshot().statistics("filename"))
        for start in list(range(0, count, 500)) * 3:
            data.locate(np.arange(start, start + 500))
        grown = tracemalloc.get_traced_memory()[0] - held
    finally:
        tracemalloc.stop()
    assert peak < count * (len("class000/00000000.jpg") + 100)
    assert objects < count / 10  # Forked workers copy every page that holds an object they touch.
    assert grown < count
    assert pickle.loads(pickle.dumps(data))[-1] == sources.Sample(f"{tmp_path}/class099/{count - 1:08}.jpg", 99)


@needs_shared
@pytest.mark.parametrize("name", ["fixed", "grey", "jpeg", "relabel", "rgba", "varied", "vector", "det_fixed"])
def test_lists_that_mxnet_packed(name):
    golden = SHARED / "reference/golden"
    rows = [line.split("\t") for line in (golden / f"mxnet/{name}.lst").read_text().splitlines()]
    if name.startswith("det"):
        assert sources.open(golden / f"mxnet/{name}.lst", root=golden / "images").has_boxes
        data = sources.open(golden / f"mxnet/{name}.lst", root=golden / "images", labels=False)
    else:
        data = sources.open(golden / f"mxnet/{name}.lst", root=golden / "images")
        assert data.labels.reshape(len(rows), -1).tolist() == [[float(cell) for cell in row[1:-1]] for row in rows]
    assert names(data, golden / "images") == [row[-1] for row in rows]


@needs_shared
@pytest.mark.parametrize(
    "name", ["caffe_ilsvrc12_val_subset", "caffe_dogs05_train", "darknet_coco_5k", "darknet_cvat_train"]
)
def test_published_lists(tmp_path, name):
    path = SAMPLES / f"configs/lists/{name}.txt"
    rows = [[*line.split(), -1] for line in path.read_text().splitlines()]
    data = sources.open(path, root=tmp_path)
    assert [(s.key, s.label) for s in data] == [(os.path.join(tmp_path, row[0]), int(row[1])) for row in rows]


SPLIT = "file,Split,breed\na.jpg,train,pug\nb c.PNG,valid,tabby\n猫/d.jpeg,train,tabby\n"


def test_a_table_that_holds_several_splits_opens_one_of_them(opened):
    with pytest.raises(DataError, match=r"splits of a data set \('train', 'valid', in the column 'Split'\)"):
        opened(SPLIT)
    assert opened(SPLIT, split="train").labels.tolist() == [0, 1]
    assert opened(SPLIT, split="val").labels.tolist() == [1]
    assert len(opened(SPLIT + "a.jpg,Val.,pug\na.jpg,val2,pug\n", split="validation")) == 2
    assert opened(SPLIT, split="all").labels.tolist() == [0, 1, 1]
    assert len(opened(SPLIT, labels=False)) == 3 and len(opened(SPLIT, labels=False, split="val")) == 1
    assert opened(SPLIT, labels="Split").classes == ["train", "valid"]
    assert len(opened(SPLIT + "e.jpg,train\n", split="train", on_error="skip")) == 2
    assert opened(SPLIT.replace("valid", "train")).classes == ["pug", "tabby"]


def test_a_split_that_a_table_lacks(opened):
    with pytest.raises(ValueError, match="Its splits are 'train', 'valid'"):
        opened(SPLIT, split="test")
    with pytest.raises(ValueError, match="It has none"):
        opened("a.jpg 1\n", split="all")


@pytest.mark.parametrize(("one", "other"), [("trainval", "test"), ("Training", "PublicTest"), ("train", "holdout")])
def test_a_split_of_an_unusual_name_is_not_mixed_in(opened, one, other):
    table = f"file,Usage,breed\na.jpg,{one},pug\nb c.PNG,{other},tabby\n"
    with pytest.raises(DataError, match="splits of a data set"):
        opened(table)
    assert opened(table, split=one).labels.tolist() == [0] and opened(table, split=other).labels.tolist() == [1]


def test_one_split_needs_no_choice(opened):
    assert len(opened("file,split,breed\na.jpg,train_val,pug\nb c.PNG,train_val,tabby\n")) == 2
