"""An old script's loop, order and shards, labels, files and parameters."""

import gc
import io
import weakref

import fsspec
import numpy as np
import pytest
from mxnet_records import BOX, epoch, order, pictures, planes, write
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from support import encode, texture

import pixfeed as pf
from pixfeed.compat import mxnet
from pixfeed.formats.mxnet_ndarray import write_ndarrays

PIXELS = planes(pictures())


def test_an_old_loop(classify):
    iterator = classify(batch_size=4, data_name="image")
    assert dict(iterator.provide_data + iterator.provide_label) == {"image": (4, 3, 12, 16), "softmax_label": (4,)}
    assert (iterator.provide_data[0].dtype, iterator.provide_data[0].layout) == (np.float32, "NCHW")
    iterator.reset()
    batch = iterator.next()
    assert type(batch.data[0].asnumpy()) is np.ndarray and batch.label[0][2].asscalar() == 2
    assert_array_equal(batch.data[0][1].asnumpy(), PIXELS[1])
    assert "3." in repr(batch.label[0])
    assert iterator.iter_next()
    assert (iterator.getpad(), iterator.getindex().tolist()) == (1, [104, 105, 106, 100])
    assert_array_equal(iterator.getlabel(), [4, 5, 6, 0])
    assert_array_equal(iterator.getdata(), PIXELS[[4, 5, 6, 0]])
    for _ in range(2):
        with pytest.raises(StopIteration):
            iterator.next()
    iterator.reset()
    assert order(iterator, 3)[0] == "1234 5601+2"
    assert_array_equal(batch.data[0], PIXELS[:4])


def test_a_reset_within_an_epoch_starts_from_the_first_record(classify):
    iterator = classify(batch_size=3)
    order(iterator)
    assert iterator.next().index[0] == 102
    iterator.reset()
    assert order(iterator) == ["012 345 601+2"]


def test_shuffled_epochs_borrow_from_the_next_permutation(classify):
    iterator = classify(batch_size=3, shuffle=True)
    passes = np.concatenate([epoch(iterator)[1] for _ in range(6)]).reshape(6, 7)
    assert (np.sort(passes) == np.arange(7)).all() and len(np.unique(passes, axis=0)) == 6


@pytest.mark.parametrize("parts", [2, 3, 4])
def test_shards_by_count_and_by_bytes(classify, tmp_path, parts):
    path = write(
        tmp_path / "varied.rec", [texture(12 + 5 * (n % 3), 16 + n) for n in range(11)], np.arange(11)[:, None]
    )
    starts = np.loadtxt(path.with_suffix(".idx"), int)[:, 1]
    by_bytes = starts // (4 * np.ceil(np.ceil(path.stat().st_size / parts) / 4))
    for index, owners in ((None, by_bytes), (path.with_suffix(".idx"), np.arange(11) // np.ceil(11 / parts))):
        for part in range(parts):
            iterator = classify(path_imgrec=path, path_imgidx=index, batch_size=1, num_parts=parts, part_index=part)
            assert_array_equal(epoch(iterator)[1], np.flatnonzero(owners == part))


def test_several_files_and_no_sharding_by_rank(classify, folder, monkeypatch):
    for name, value in {"RANK": "1", "WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert order(classify(path_imgrec=f"{folder}/plain.rec;{folder}/plain.rec")) == ["0123456 0123456"]


def test_pieces_are_visited_in_random_order(classify, tmp_path):
    path = write(tmp_path / "long.rec", [encode(pictures(1)[0]) + bytes(1 << 19)] * 8)
    iterator = classify(path_imgrec=path, batch_size=2, shuffle_chunk_size=1, shuffle_chunk_seed=3)
    found = order(iterator, 4)
    assert all(sorted(words.split()) == ["01", "23", "45", "67"] for words in found) and len(set(found)) > 1


def test_normalising(classify):
    means, stds = np.reshape((-3.5, 100.5, 20), (3, 1, 1)), np.reshape((2, 50, 7), (3, 1, 1))
    params = {"mean_r": -3.5, "mean_g": 100.5, "mean_b": 20, "mirror": True}
    data = epoch(classify(**params, std_r=2, std_g=50, std_b=7, scale=1 / 255))[0]
    assert_allclose(data, ((PIXELS - means) / stds / 255)[..., ::-1], atol=1e-6)
    data = epoch(classify(**params, dtype=np.int8))[0]
    assert data.dtype == np.int8
    assert_array_equal(data, (PIXELS - np.reshape((-4, 101, 20), (3, 1, 1))).clip(-128, 127)[..., ::-1])
    with pytest.warns(UserWarning, match="mean_r, mean_g, mean_b have no effect on uint8"):
        assert_array_equal(epoch(classify(**params, dtype="uint8"))[0], PIXELS[..., ::-1].astype(np.uint8), strict=True)


def test_contrast_and_illumination_come_between_the_mean_image_and_the_std(classify, tmp_path):
    write_ndarrays(tmp_path / "mean.nd", {"mean_img": (mean := planes(texture(12, 16, seed=50)))})
    noise = {"max_random_contrast": 0.5, "max_random_illumination": 20, "mirror": True}
    data = epoch(classify(mean_img=tmp_path / "mean.nd", std_g=4, scale=2, **noise))[0]
    plain = (data[..., ::-1] * np.reshape((1, 4, 1), (3, 1, 1)) / 2).reshape(7, -1)
    centred = (PIXELS - mean).reshape(7, -1)
    gains, offsets = np.transpose([np.polyfit(x, y, 1) for x, y in zip(centred, plain, strict=True)])
    assert_allclose(plain, centred * gains[:, None] + offsets[:, None], atol=1e-3)
    assert np.abs(gains - 1).max() < 0.5 < 3 * np.ptp(gains) and np.abs(offsets).max() < 20 < 3 * np.ptp(offsets)


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"subsampling": 0}, {"keep_rgb": True}])
def test_grey_is_a_jpegs_luma(classify, tmp_path, options):
    file = encode(texture(12, 16), **options)
    image = Image.open(io.BytesIO(file))
    image.draft("L", None)
    data = epoch(classify(path_imgrec=write(tmp_path / "a.rec", [file]), data_shape=(1, 12, 16), batch_size=1))[0]
    assert_allclose(data[0, 0], image, atol="keep_rgb" in options)


def test_grey_is_luma_when_the_colour_jpegs_come_last(classify, tmp_path):
    file = encode(np.random.default_rng(0).integers(2, size=(12, 16, 3), dtype=np.uint8) * 255, subsampling=0)
    image = Image.open(io.BytesIO(file))
    image.draft("L", None)
    path = write(tmp_path / "a.rec", [encode(texture(12, 16, 1))] * 70 + [file] * 10)
    assert_allclose(epoch(classify(path_imgrec=path, data_shape=(1, 12, 16), batch_size=80))[0][-1, 0], image)


@pytest.mark.parametrize(("kind", "dtype"), [("ImageRecordUInt8Iter", np.uint8), ("ImageRecordInt8Iter", np.int8)])
def test_an_integer_iterator_takes_only_its_own_dtype(folder, kind, dtype):
    make, params = getattr(mxnet, kind), {"path_imgrec": folder / "plain.rec", "data_shape": (3, 8, 8), "batch_size": 2}
    for given in (None, dtype, dtype.__name__):
        assert make(**params, dtype=given).next().data[0].dtype == dtype
    with pytest.raises(ValueError, match="got dtype='float32'"):
        make(**params, dtype="float32")


def test_detection_labels(detect, tmp_path):
    objects = [[4, 0.1, 0.3, 0.7, 0.9, 11], [1, 0.5, 0.1, 0.5, 0.9, 12], [-1, -0.1, 0.2, 0.3, 1.1, 13]]
    path = write(tmp_path / "a.rec", pictures(1), [[3, 6, 7.5, *np.ravel(objects)]])
    params = {"batch_size": 1, "data_shape": (3, 9, 8), "label_pad_width": 22, "label_pad_value": -2}
    data, labels = epoch(detect(path_imgrec=path, resize_mode="fit", rand_mirror_prob=1, mean_r=5, **params))
    kept = np.float32(objects)[::2]
    kept[:, [1, 3]] = 1 - kept[:, [3, 1]]
    assert labels[0].tolist() == [3, 6, 8, 15, 3, 6, 7.5, *kept.ravel(), *[-2] * 7]
    assert (data[0, :, 6:] == np.reshape((-5, 0, 0), (3, 1, 1))).all()


@pytest.mark.parametrize("mode", ["force", "fit", "shrink"])
def test_boxes_stay_on_their_objects(detect, tmp_path, mode):
    image = np.zeros((64, 96, 3), np.uint8)
    image[8:48, 24:48] = 255
    path = write(tmp_path / "a.rec", [encode(image, quality=100)] * 63, [BOX] * 63)
    params = {"rand_mirror_prob": 0.5, "rand_pad_prob": 0.5, "max_pad_scale": 2, "fill_value": 50, "resize": 48}
    params |= {"rand_crop_prob": 0.8, "min_crop_scales": 0.4, "min_crop_aspect_ratios": 0.5, "resize_mode": mode}
    data, labels = epoch(detect(path_imgrec=path, data_shape=(3, 50, 60), **params))
    for pixels, label in zip(data, labels, strict=True):
        rows, columns = np.nonzero(pixels[0] > 128)
        found = columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
        assert_allclose(label[7:] * label[[2, 1, 2, 1]], found, atol=1.1)
    assert len(np.unique(labels, axis=0)) > 40


@pytest.mark.parametrize("form", ["{}\t{}\t{}\t9\t2007 a.jpg\n", "{} {} {} a.jpg\r\n\r\n", "{}\t{}\t{}\n"])
def test_labels_from_a_list(classify, tmp_path, form):
    text = "".join(form.format(id, id / 2, -id) for id in range(108, 98, -1))
    (tmp_path / "a.lst").write_text(text, encoding="utf-8-sig", newline="")
    labels = epoch(classify(path_imglist=tmp_path / "a.lst", label_width=2))[1]
    assert labels.tolist() == [[id / 2, -id] for id in range(100, 107)]


def test_boxes_from_a_list(detect, folder, tmp_path):
    (tmp_path / "a.lst").write_text("".join("\t".join(map(str, [id, *BOX, "a.jpg\n"])) for id in range(100, 107)))
    labels = epoch(detect(path_imgrec=folder / "plain.rec", path_imglist=tmp_path / "a.lst"))[1]
    assert labels.tolist() == [[3, 12, 16, 7, *BOX]] * 7


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("100\t1\ta.jpg\n", "has no line for the id 101"),
        ("100\t1\ta.jpg\n101\t1,5\tb.jpg\n", "line 2: expected an id"),
        ("100\ta.jpg\n", "line 1: expected an id"),
    ],
)
def test_bad_lists(classify, tmp_path, text, message):
    (tmp_path / "a.lst").write_text(text)
    with pytest.raises(pf.DataError, match=rf"a\.lst.*{message}"):
        classify(path_imglist=tmp_path / "a.lst")


def test_urls_and_progress(classify, folder, tmp_path, capsys):
    store, root = fsspec.filesystem("memory"), f"memory://{tmp_path.name}"
    files = {name: (folder / name).read_bytes() for name in ("plain.rec", "plain.idx")}
    store.pipe({f"{root}/{name}": data for name, data in files.items()})
    store.pipe(f"{root}/a.lst", "".join(f"{100 + n}\t{n}\ta.jpg\n" for n in range(7)).encode())
    params = {"path_imgrec": f"{root}/plain.rec", "path_imgidx": f"{root}/plain.idx", "path_imglist": f"{root}/a.lst"}
    try:
        for said in ("7 of 7 images averaged", ""):
            data, labels = epoch(classify(**params, mean_img=f"{root}/mean.nd", verbose=True, shuffle=True))
            assert_allclose(data[labels.argsort()], PIXELS - PIXELS.mean(axis=0), atol=1e-4)
            assert said in (errors := capsys.readouterr().err) and bool(errors) == bool(said)
        store.pipe(f"{root}/mean.nd", b"text")
        with pytest.raises(pf.DataError, match=f"{root}/mean.nd"):
            classify(mean_img=f"{root}/mean.nd")
    finally:
        store.rm(root, recursive=True)


def test_values_may_be_text_as_in_mxnet(classify, folder):
    given = {"data_shape": "(3, 8, 8)", "rand_crop": "True", "rand_mirror": 1, "rotate_list": "10,-5", "pad": 2.0}
    native = {"data_shape": [3, 8, 8], "rand_crop": True, "rand_mirror": True, "rotate_list": (10, -5), "pad": 2}
    assert classify(**given, min_aspect_ratio="None", dtype=None, mean_img="").recipe == classify(**native).recipe
    iterator = mxnet.ImageRecordUInt8Iter(path_imgrec=folder / "plain.rec", data_shape=(3, 8, 8), batch_size=1)
    assert iterator.next().data[0].dtype == iterator.provide_data[0].dtype == np.uint8


@pytest.mark.parametrize(
    ("params", "error", "message"),
    [
        ({"path_imgrec": ""}, TypeError, "needs path_imgrec"),
        ({"data_shape": (2, 8, 8)}, ValueError, "1, 3 or 4 channels"),
        ({"data_shape": (4, 8, 8)}, pf.DataError, "record 0 has no alpha"),
        ({"batch_size": 0}, ValueError, "batch_size must be a whole number from 1 up"),
        ({"shuffle": "yes"}, ValueError, "True or False"),
        ({"inter_method": 5}, ValueError, "inter_method must be one of"),
        ({"aug_seq": "mine"}, ValueError, "'aug_default'"),
        ({"mean_r": float("nan")}, ValueError, "finite"),
        ({"part_index": 1}, ValueError, "below num_parts"),
        ({"label_width": 2}, pf.DataError, "record 0: label_width is 2"),
        ({"random_resized_crop": True, "rand_crop": True}, ValueError, "cannot be combined with rand_crop"),
        ({"min_random_scale": 2}, ValueError, "min_random_scale must be at most max_random_scale"),
        ({"max_crop_size": 5}, ValueError, "Give both"),
        ({"min_crop_size": 5, "max_crop_size": 13}, pf.DataError, "record 0.* is 12 high"),
        ({"mean_img": "no/such/folder/mean.nd"}, OSError, "folder is missing"),
        ({"min_random_area": 0.5}, UserWarning, "no effect without random_resized_crop"),
    ],
)
def test_bad_classification_parameters(classify, params, error, message):
    with pytest.raises(error, match=message):
        classify(**params).next()


def test_bad_detection_parameters(detect, folder, tmp_path):
    with pytest.raises(pf.DataError, match="has 7 values, and label_pad_width is 6"):
        detect(label_pad_width=6)
    with pytest.raises(ValueError, match="min_crop_overlaps has 2 values, and num_crop_sampler is 3"):
        detect(rand_crop_prob=1, num_crop_sampler=3, min_crop_overlaps=(0.1, 0.2))
    with pytest.raises(pf.DataError, match="record 0: the 1 label values are not a header"):
        detect(path_imgrec=folder / "plain.rec")
    (tmp_path / "a.png").write_bytes(encode(texture(4, 4), "PNG"))
    with pytest.raises(pf.DataError, match="is no RecordIO file"):
        detect(path_imgrec=tmp_path / "a.png")


def test_a_damaged_image_does_not_end_the_epoch_quietly(classify, tmp_path):
    iterator = classify(path_imgrec=write(tmp_path / "a.rec", [b"no image at all", *pictures(2)]), batch_size=1)
    with pytest.raises(pf.DecodeError, match=r"a\.rec, record 0.* Replace the file\.$"):
        iterator.next()
    with pytest.raises(RuntimeError, match="reset"):
        iterator.next()


def test_a_dropped_iterator_is_freed_at_once(classify):
    iterator = classify(batch_size=2)
    iterator.next()
    gc.disable()
    try:
        watch = weakref.ref(iterator)
        del iterator
        assert watch() is None
    finally:
        gc.enable()
