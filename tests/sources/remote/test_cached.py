import io
import tarfile

import numpy as np
import pytest
from loader.helpers import CORNER, epoch
from support import encode, texture

import pixfeed as pf
from pixfeed.sources import fetching

PHOTOS = [encode(texture(30, 40, seed=seed), "BMP") for seed in range(6)]
NAMES = [f"flat/{i}.bmp" for i in range(6)]


def upload(bucket, kind, photos):
    if kind != "tar":
        for name, photo in zip(NAMES, photos, strict=True):
            bucket.put(name, photo)
        return bucket.open("flat" if kind == "folder" else NAMES)
    with tarfile.open(fileobj=(stream := io.BytesIO()), mode="w") as archive:
        for name, photo in zip(NAMES, photos, strict=True):
            member = tarfile.TarInfo(name)
            member.size = len(photo)
            archive.addfile(member, io.BytesIO(photo))
    bucket.put("a.tar", stream.getvalue())
    return bucket.open("a.tar")


@pytest.mark.parametrize(("kind", "encoded"), [("folder", True), ("list", True), ("tar", True), ("tar", False)])
def test_each_version_of_an_object_is_downloaded_once(bucket, server, tmp_path, kind, encoded):
    cache = pf.Cache(tmp_path, encoded=encoded)
    for photos in (PHOTOS, PHOTOS[::-1]):
        data, expected = upload(bucket, kind, photos), np.stack([CORNER(photo) for photo in photos])
        with pf.Loader(data, CORNER, 2, cache=cache) as loader:
            assert np.array_equal(epoch(loader), expected)
            assert np.array_equal(epoch(loader), expected)
        server.requests.clear()
        with pf.Loader(data, CORNER, 2, cache=cache) as loader:
            assert np.array_equal(epoch(loader), expected)
        assert not server.gets()
        assert not fetching._fetcher._held
