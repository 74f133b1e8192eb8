import json
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

from pixfeed.errors import DataError
from pixfeed.stats.archive import read_archive, write_archive
from pixfeed.stats.values import Stats

STORED = Path(__file__).parent / "stored/version_1.npz"


def rewritten(path, compression=zipfile.ZIP_STORED, members=None, **header):
    with zipfile.ZipFile(STORED) as old, zipfile.ZipFile(path, "w", compression) as new:
        content = {name: old.read(name) for name in old.namelist()}
        content["stats.json"] = json.dumps(json.loads(content["stats.json"]) | header)
        for name, data in (content | (members or {})).items():
            new.writestr(name, data)
    return path


def test_version_1_opens():
    """The file describes two 1×2 images, one black and one of the colour (255, 102, 0)."""
    stats, key, _ = read_archive(STORED)
    assert (key, stats.count, stats.pixels, stats.scale) == ("abc", 2, 4, 1 / 255)
    assert stats.mean.tolist() == stats.std.tolist() == [0.5, 0.2, 0]
    assert stats.mean_image.tolist() == [[[0.5, 0.5]], [[0.2, 0.2]], [[0, 0]]]
    assert stats.histogram[:, [0, 102, 255]].tolist() == [[2, 0, 2], [2, 2, 0], [4, 0, 0]]


@pytest.mark.parametrize("key", [None, "é" * 100])
@pytest.mark.parametrize(
    "stats",
    [
        read_archive(STORED).stats,
        Stats([-3.7, 1e9], scale=1),
        Stats.from_sums([(10**20, 10**22 + 1)], count=9, pixels=10**18),
    ],
)
def test_keeps_everything(tmp_path, stats, key):
    write_archive(tmp_path / "a", stats, key=key)
    assert read_archive(tmp_path / "a") == (stats, key, ())
    with np.load(tmp_path / "a") as arrays:
        assert arrays["mean"].tolist() == stats.mean.tolist()


def test_the_optional_entries_of_version_1(tmp_path):
    header = {"arrays": ["mean", "std"], "sums": [[510, 130050], [204, 20808], [0, 0]], "skipped": [3, 8]}
    stats, _, skipped = read_archive(rewritten(tmp_path / "a.npz", **header))
    assert (stats.sums, stats.histogram, skipped) == (read_archive(STORED).stats.sums, None, (3, 8))


def test_a_long_key_is_refused(tmp_path):
    with pytest.raises(ValueError, match="digest"):
        write_archive(tmp_path / "a", Stats(0.5), key="x" * 5000)


def test_no_damaged_byte_changes_the_content(tmp_path):
    original = (Stats([0.25], [0.5], count=3), "key", ())
    write_archive(tmp_path / "a", original[0], key=original[1])
    data = (tmp_path / "a").read_bytes()
    refused = 0
    for position in range(len(data)):
        (tmp_path / "a").write_bytes(data[:position] + bytes([data[position] ^ 0x41]) + data[position + 1 :])
        try:
            assert read_archive(tmp_path / "a") == original
        except DataError:
            refused += 1
    assert refused > len(data) / 2


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2.*Upgrade"),
        ({"format": "other"}, "not one that Stats.save wrote"),
        ({"key": "x" * (1 << 20)}, "stats.json of more than"),
        ({"count": "many"}, "no valid statistics"),
        ({"arrays": ["median"]}, "lacks 'median.npy'"),
        ({"members": {"stats.json": "[" * 100_000}}, "no valid statistics"),
    ],
)
def test_bad_headers(tmp_path, change, message):
    with pytest.raises(DataError, match=rf"a\.npz.*{message}"):
        read_archive(rewritten(tmp_path / "a.npz", **change))


def test_a_zip_bomb_is_not_inflated(tmp_path):
    bomb = rewritten(tmp_path / "a.npz", zipfile.ZIP_DEFLATED, {"mean.npy": bytes(20 << 20)})
    tracemalloc.start()
    try:
        with pytest.raises(DataError, match="compressed"):
            read_archive(bomb)
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


def test_another_npz_names_the_way_in(tmp_path):
    np.savez_compressed(tmp_path / "a.npz", mean=[0.5], std=[0.2])
    with pytest.raises(DataError, match=r"Stats\(mean, std\)"):
        read_archive(tmp_path / "a.npz")
