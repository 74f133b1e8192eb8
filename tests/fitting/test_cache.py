import os
import subprocess
import sys

import numpy as np
import pytest
from support import encode, texture

import pixfeed as pf
from pixfeed.fitting.fitting import draw_samples


def write(path, seed):
    """Every such file has the same size."""
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(encode(texture(12, 16, seed=seed), "BMP"))


@pytest.fixture
def photos(tmp_path, monkeypatch):
    monkeypatch.setenv("PIXFEED_CACHE_DIR", str(tmp_path / "cache"))
    for i in range(6):
        write(tmp_path / f"photos/{i}.bmp", i)
    return tmp_path / "photos"


def entries(photos):
    return list((photos.parent / "cache/stats").glob("*.npz"))


def computes(data, *arguments, **options):
    """Whether the call measures. Either way, its answer must be right."""
    calls = []
    stats = pf.fit_stats(data, *arguments, progress=lambda *at: calls.append(at), **options)
    assert stats == pf.fit_stats(data, *arguments, **options | {"cache": False})
    return bool(calls)


def test_a_second_call_is_a_hit(photos):
    assert not entries(photos) and computes(photos, cache=False) and not entries(photos)
    assert [computes(photos, mean_image=True, threads=threads) for threads in (1, 2)] == [True, False]


def test_a_file_swapped_for_one_of_equal_size_and_time(photos):
    assert computes(photos)
    before = (photos / "2.bmp").stat()
    write(photos / "2.bmp", 99)
    os.utime(photos / "2.bmp", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert (photos / "2.bmp").stat().st_size == before.st_size
    assert computes(photos)
    write(photos / "new.bmp", 7)
    assert computes(photos)
    (photos / "0.bmp").unlink()
    assert [computes(photos), computes(photos)] == [True, False]


def test_an_edited_array(photos):
    array = np.zeros((4, 8, 8, 3), np.float32)
    assert computes(array) and not entries(photos)
    recipe = pf.Recipe(pf.Resize(5))
    assert [computes(array, recipe), computes(array.copy(), recipe)] == [True, False]
    array[2, 3, 4, 1] = 1
    assert computes(array, recipe)


def test_everything_that_changes_the_numbers_is_in_the_key(photos):
    recipes = [pf.Recipe(pf.Resize(8)), pf.Recipe(pf.Resize(9)), pf.Recipe(pf.Resize(8, "bicubic"))]
    recipes += [pf.Recipe(channels="gray"), pf.Recipe(value_range=(0, 100))]
    calls = [{}, {"samples": 3}, {"samples": 3, "seed": 1}, {"samples": 4}, {"mean_image": True}, {"histogram": True}]
    calls += [{"recipe": recipe} for recipe in recipes]
    assert all(computes(photos, **options) for options in calls)
    assert not any(computes(photos, **options) for options in calls)
    assert not computes(photos, pf.Recipe(pf.Resize(8), pf.RandomHorizontalFlip(), pf.Normalize(0.5), layout="HWC"))


def test_two_data_sets_share_a_folder(photos, tmp_path):
    for i in range(6):
        write(tmp_path / f"others/{i}.bmp", 10 + i)
    found = [computes(data, cache=tmp_path / "a/b") for data in [photos, tmp_path / "others"] * 2]
    assert found == [True, True, False, False]
    assert len(list((tmp_path / "a/b").glob("*.npz"))) == 2


@pytest.mark.parametrize("name", [None, "one.npz"])
@pytest.mark.parametrize("damage", [lambda data: b"", lambda data: data[:200], lambda data: data.replace(b"6", b"7")])
def test_a_damaged_entry_is_recomputed(photos, name, damage):
    cache = photos.parent / name if name else True
    assert computes(photos, cache=cache)
    entry = cache if name else entries(photos)[0]
    entry.write_bytes(damage(entry.read_bytes()))
    assert [computes(photos, cache=cache), computes(photos, cache=cache)] == [True, False]


def test_one_file_as_the_cache(photos, tmp_path):
    file = tmp_path / "stats.npz"
    assert [computes(photos, samples=n, cache=file) for n in (3, 3, 4)] == [True, False, True]
    assert pf.load_stats(file).count == 4


@pytest.mark.parametrize("save", [pf.Stats(0.5).save, lambda path: np.savez_compressed(path, images=[1, 2])])
def test_a_users_file_is_never_overwritten(photos, tmp_path, save):
    save(file := tmp_path / "mine.npz")
    before = file.read_bytes()
    with pytest.raises(FileExistsError, match=r"mine\.npz"):
        pf.fit_stats(photos, cache=file)
    assert file.read_bytes() == before


def test_a_folder_that_cannot_be_written(photos, caplog):
    (photos.parent / "cache").write_text("Below a file, not even root can write.")
    assert computes(photos) and computes(photos)
    assert "not cached" in caplog.text


def test_data_that_changes_during_the_fit_is_not_cached(photos, caplog):
    pf.fit_stats(photos, progress=lambda done, total: done == total and write(photos / "0.bmp", 99))
    assert not entries(photos)
    assert "changed" in caplog.text


def test_a_skipped_file_is_tried_again(photos, caplog):
    assert draw_samples(6, 5, 1).tolist() == [0, 1, 2, 4, 5]
    (photos / "4.bmp").write_bytes(b"BM, but no more")
    options = {"on_error": "skip", "samples": 5, "seed": 1}
    assert computes(photos, **options)
    caplog.clear()
    assert pf.fit_stats(photos, progress=pytest.fail, **options).count == 4
    assert "4.bmp" in caplog.text
    with pytest.raises(pf.DecodeError, match=r"Sample 4 .*4\.bmp"):
        pf.fit_stats(photos, **options | {"on_error": "raise"})


def test_a_passing_failure_leaves_no_trace(photos, monkeypatch):
    def fail(*_, **__):
        monkeypatch.undo()
        raise OSError("The network is down")

    cache = photos.parent / "cache"
    (photos / "0.bmp").write_bytes(encode(texture(12, 16), "GIF"))
    monkeypatch.setattr("pixfeed.decoding.pillow.decode_with_pillow", fail)
    assert pf.fit_stats(photos, on_error="skip", threads=1, cache=cache).count < 6
    assert [computes(photos, on_error="skip", cache=cache), computes(photos, cache=cache)] == [True, False]


def test_eight_processes_compute_once_and_a_hit_needs_no_compiler(photos):
    pf.fit_stats(photos, cache=False)  # so that none of them compiles
    script = (
        "import sys, pixfeed as pf; fit = pf.fit_stats; print(flush=True); sys.stdin.read()\n"
        "print(fit(sys.argv[1]).mean.tolist(), 'numba' in sys.modules)"
    )
    command, pipe = [sys.executable, "-c", script, photos], subprocess.PIPE
    processes = [subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.close()
    answers = []
    for process in processes:
        with process:
            answers.append(process.stdout.read().strip())
    mean = pf.fit_stats(photos, cache=False).mean.tolist()
    assert sorted(answers) == [f"{mean} False"] * 7 + [f"{mean} True"]
