import io
import multiprocessing
import os
import pickle
import tarfile
import threading
import traceback
import zipfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from loader.helpers import eventually, our_threads
from parquet_files import PLAIN, one_pass, photo, stored_bytes, write_parquet
from support import PATIENCE

import pixfeed as pf
from pixfeed.formats import recordio
from pixfeed.sources.remote import files
from pixfeed.sources.remote.store import ATTEMPTS, Store
from pixfeed.sources.remote.urls import public

PHOTOS = [photo(number) for number in range(8)]
LABELS = [0] * 4 + [1] * 4
NAMES = [f"{('cat', 'dog')[label]}/{number} é.jpg" for number, label in enumerate(LABELS)]


def tar_of(numbers):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as archive:
        for number in numbers:
            for ending, data in ((".jpg", PHOTOS[number % 8]), (".cls", b"%d" % LABELS[number % 8])):
                member = tarfile.TarInfo(f"{number:04}{ending}")
                member.size = len(data)
                archive.addfile(member, io.BytesIO(data))
    return buffer.getvalue()


def put_photos(bucket, folder="photos"):
    for name, data in zip(NAMES, PHOTOS, strict=True):
        bucket.put(f"{folder}/{name}", data)


def test_every_kind_gives_a_local_folders_batches(bucket, server, tmp_path, monkeypatch):
    monkeypatch.setattr(files, "REQUEST_BYTES", 3000)  # so that files span several requests
    with zipfile.ZipFile(tmp_path / "photos.zip", "w") as archive:
        for number, (name, data) in enumerate(zip(NAMES, PHOTOS, strict=True)):
            (tmp_path / "photos" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "photos" / name).write_bytes(data)
            archive.writestr(name, data, zipfile.ZIP_DEFLATED if number % 2 else zipfile.ZIP_STORED)
    records = [recordio.frame(recordio.pack_image(PHOTOS[i], LABELS[i], i)) for i in range(8)]
    for name in ("indexed.rec", "bare.rec"):
        (tmp_path / name).write_bytes(b"".join(records))
    (tmp_path / "indexed.idx").write_text("".join(f"{i}\t{sum(map(len, records[:i]))}\n" for i in range(8)))
    write_parquet(tmp_path / "hub/data/train-0.parquet", PHOTOS[:5], LABELS[:5], rows=3)
    write_parquet(tmp_path / "hub/data/train-1.parquet", PHOTOS[5:], LABELS[5:], form=PLAIN)
    (tmp_path / "photos/list.txt").write_text("".join(f"./{n} {n[:3]}\n" for n in NAMES), encoding="utf-8")
    (tmp_path / "ids.csv").write_text("id,label\n" + "".join(f"{n[:-4]},{n[:3]}\n" for n in NAMES), encoding="utf-8")
    urls = "\ufeffurl;label\r\n" + "".join(f"{bucket.url}/photos/{name};{name[:3]}\r\n" for name in NAMES)
    (tmp_path / "urls.csv").write_bytes(urls.encode())
    bucket.upload(tmp_path)
    bucket.put("shards/00.tar", tar_of(range(3)))
    bucket.put("shards/01.tar", tar_of(range(3, 8)))

    names = ["photos", "photos/", "photos.zip", "indexed.rec", "bare.rec", "hub", "hub/data/*.parquet", "urls.csv"]
    names += ["shards", "shards/*.tar", "shards/{00..01}.tar", ["shards/00.tar", "shards/01.tar"], "photos/list.txt"]
    sources = [bucket.open(name) for name in names]
    sources += [
        bucket.open("ids.csv", root=f"{bucket.url}/photos"),
        bucket.open("ids.csv", root=tmp_path / "photos"),
        bucket.open("photos/**/*.jpg", labels=LABELS),
        bucket.open([f"photos/{name}" for name in NAMES], labels=LABELS),
        pf.open(tmp_path / "urls.csv", storage_options=server.options),
        pf.open(tmp_path / "photos/list.txt", root=f"{bucket.url}/photos", storage_options=server.options),
        pf.open(f"{server.endpoint}/{bucket.name}/shards/{{00..01}}.tar"),
        pf.open(f"{server.endpoint}/{bucket.name}/photos/list.txt"),
        pf.open(f"file://{tmp_path}/photos"),
    ]
    expected = one_pass(pf.open(tmp_path / "photos"))[:3]
    for source in sources:
        np.testing.assert_equal(one_pass(pickle.loads(pickle.dumps(source)))[:3], expected, err_msg=repr(source))
    assert sources[0][5].key == f"{bucket.url}/photos/{NAMES[5]}"
    assert eventually(lambda: not our_threads())


def test_folders_follow_the_rules_on_disk(bucket, tmp_path):
    names = ["train/ant/1.jpg", "train/a-b/1.jpg", "train/bee/deep/1.JPG", "train/bee/2.png", "train/notes/a.txt"]
    for name in [*names, "train/bee/.git/x.jpg", "train/bee/._2.png", "train/__MACOSX/1.jpg", "val/bee/1.jpg"]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(name.encode())
    bucket.upload(tmp_path)
    (tmp_path / "train/empty").mkdir()
    for marker in ("train/", "train/empty/", "train/bee/"):
        bucket.put(marker, b"")
    for name in ("train", "val"):
        remote, local = bucket.open(name), pf.open(tmp_path / name)
        assert (remote.classes, remote.labels.tolist()) == (local.classes, local.labels.tolist())
        assert (stored_bytes(remote), remote.ignored.count) == (stored_bytes(local), local.ignored.count)
    with pytest.raises(pf.DataError, match="splits of a data set"):
        bucket.open("")


def test_listings_are_paged(bucket, server, monkeypatch):
    monkeypatch.setenv("MOTO_S3_DEFAULT_MAX_KEYS", "3")
    put_photos(bucket)
    server.requests.clear()
    assert stored_bytes(bucket.open("photos")) == PHOTOS
    assert any("continuation-token" in request["QUERY_STRING"] for request in server.requests)


def test_reads_are_merged_and_the_index_is_kept(bucket, server):
    bucket.put("a.tar", tar_of(range(100)))
    server.requests.clear()
    bucket.open("a.tar")
    assert len(server.gets()) == 2  # its first bytes, and the walk
    server.requests.clear()
    data = bucket.open("a.tar")
    assert len(server.gets()) == 1
    assert sorted(one_pass(data, shuffle=True)[2]) == list(range(100))
    assert len(server.gets()) <= 3  # The last is for the next epoch.


def test_requests_overlap_with_one_decoding_thread(bucket, server):
    for number in range(16):
        bucket.put(f"flat/{number:02}.jpg", PHOTOS[0])
    data, barrier = bucket.open("flat"), threading.Barrier(16, timeout=PATIENCE)
    server.requests.clear()
    server.interfere = lambda request: len(server.requests) <= 16 and barrier.wait() and None
    loader = pf.Loader(data, pf.Recipe(pf.Resize((8, 8))), 2, threads=1)
    next(iter(loader))
    loader.close()
    assert not barrier.broken


def test_passing_failures_are_retried_and_lasting_ones_never_skipped(bucket, server):
    bucket.put("a.tar", tar_of(range(8)))
    put_photos(bucket)
    shard, folder = bucket.open("a.tar"), bucket.open("photos")
    failures = [("500 Oops", b""), ("502 Bad Gateway", b"<html>"), ("206 Partial Content", b"short")]
    server.interfere = lambda request: failures.pop() if failures else None
    assert one_pass(shard)[1].tolist() == LABELS
    server.interfere = lambda request: ("500 Oops", b"")
    for data in (shard, folder):
        with pytest.raises(ConnectionError, match=rf"Cannot read {bucket.url}/.* in {ATTEMPTS} attempts"):
            one_pass(data, on_error="skip")


def test_a_web_server_that_ignores_ranges_serves_small_files_only(bucket, server, monkeypatch):
    bucket.put("a.tar", tar_of(range(8)))
    server.interfere = lambda request: request.pop("HTTP_RANGE", None) and None
    store = Store(url := f"{server.endpoint}/{bucket.name}/a.tar")
    entry = store.look(store.entry(url))
    assert stored_bytes(pf.open(url)) == PHOTOS
    assert store.read(entry, 512, 600) == PHOTOS[0][:88]
    monkeypatch.setattr("pixfeed.sources.remote.store._WHOLE_FILE_BYTES", 100)
    with pytest.raises(ConnectionError, match=r"a\.tar: the server cannot send parts of a file\. Download it first"):
        store.read(entry, 512, 600)


def test_a_web_server_is_asked_five_times_and_no_secret_is_logged(bucket, server, caplog):
    server.requests.clear()
    server.interfere = lambda request: ("503 Busy", b"")
    with pytest.raises(ConnectionError, match=f"in {ATTEMPTS} attempts"):
        pf.open(f"{server.endpoint}/{bucket.name}/a.tar?token=secret")
    assert sum(request["REQUEST_METHOD"] == "GET" for request in server.requests) == ATTEMPTS
    assert "secret" not in caplog.text


def test_a_file_that_shrinks_on_the_web_has_changed(bucket, server):
    bucket.put("a.tar", tar_of(range(8)))
    data = pf.open(f"{server.endpoint}/{bucket.name}/a.tar")
    bucket.put("a.tar", tar_of(range(1)))
    with pytest.raises(pf.DataError, match="has changed since"):
        one_pass(data, on_error="skip")


def test_missing_and_damaged_samples_can_be_skipped(bucket, server):
    put_photos(bucket)
    bucket.put(f"photos/{NAMES[2]}", b"")
    bucket.put("cut.tar", tar_of(range(8))[:7000])
    folder, listed = bucket.open("photos"), bucket.open([f"photos/{name}" for name in NAMES])
    server.client.delete_object(Bucket=bucket.name, Key=f"photos/{NAMES[1]}")
    for data in (folder, listed):
        with pytest.raises(pf.DataError, match=f"{NAMES[1]}.* does not exist"):
            one_pass(data)
        assert one_pass(data, on_error="skip")[2].tolist() == [0, 3, 4, 5, 6, 7]
    with pytest.raises(pf.DataError, match=r"cut.tar"):
        one_pass(bucket.open("cut.tar"))
    assert one_pass(bucket.open("cut.tar"), on_error="skip")[2].tolist() == [0, 1]


def test_a_replaced_object_is_never_read_through_the_old_index(bucket, server):
    bucket.put("a.tar", tar_of([0, 1]))
    bucket.put("flat/0.jpg", b"one")
    web = f"{server.endpoint}/{bucket.name}/a.tar"
    openers = [lambda: bucket.open("a.tar"), lambda: pf.open(web), lambda: bucket.open("flat")]
    sources, listed = [opener() for opener in openers], bucket.open(["flat/0.jpg"])
    before = [source.fingerprint() for source in (*sources, listed)]
    assert before[:3] == [opener().fingerprint() for opener in openers]
    bucket.put("a.tar", tar_of([1, 0]))
    bucket.put("flat/0.jpg", b"two")
    for source in sources:
        with pytest.raises(pf.DataError, match="has changed since"):
            one_pass(source, on_error="skip")
    assert {listed.fingerprint(), *(opener().fingerprint() for opener in openers)}.isdisjoint(before)
    assert stored_bytes(bucket.open("a.tar")) == [PHOTOS[1], PHOTOS[0]]


def check(data):
    assert stored_bytes(data) == PHOTOS


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_forked_child_connects_anew(bucket):
    bucket.put("a.tar", tar_of(range(8)))
    check(data := bucket.open("a.tar"))
    child = multiprocessing.get_context("fork").Process(target=check, args=[data], daemon=True)
    child.start()
    child.join(PATIENCE)
    assert child.exitcode == 0


def test_what_cannot_be_opened_says_why(bucket, server, tmp_path):
    bucket.put("blob", b"\0\1\2")
    bucket.put("list.txt", b"a.jpg 0\n")
    (tmp_path / "list.txt").write_text(f"{bucket.url}/a.jpg 0\nreference://b.jpg 1\n")
    for name, kind, message in (
        ("none", FileNotFoundError, f"no file or folder {bucket.url}/none"),
        ("*.tar", FileNotFoundError, "Nothing matches"),
        ("blob", pf.DataError, "no data set. Looked for"),
        ("list.txt", pf.DataError, "root="),
    ):
        with pytest.raises(kind, match=message):
            bucket.open(name)
    with pytest.raises(pf.DataError, match="line 2: a list cannot name 'reference:"):
        pf.open(tmp_path / "list.txt", storage_options=server.options)
    (tmp_path / "a.jpg").write_bytes(PHOTOS[0])
    for local in (tmp_path, [tmp_path / "a.jpg"]):
        with pytest.raises(TypeError, match="storage_options= does not apply"):
            pf.open(local, storage_options=server.options)


def test_secrets_stay_out_of_messages_reprs_and_caches(bucket, server, tmp_path):
    bucket.put("a.tar", tar_of(range(8)))
    bucket.put("a.jpg", PHOTOS[0])
    secret, host = server.options["secret"], server.endpoint.removeprefix("http://")
    base, signed = f"http://{host}/{bucket.name}", f"?token={secret}"
    (tmp_path / "list.csv").write_text(
        f"url,label\n{base}/a.jpg{signed},1\n{base}/b.jpg{signed},2\nx,y,{base}{signed}\n"
    )
    sources = [bucket.open("a.tar"), pf.open(f"{base}/a.tar{signed}"), pf.open(tmp_path / "list.csv", on_error="skip")]
    shown = [(source, list(source), source.ignored, one_pass(source, on_error="skip")[3].skipped) for source in sources]
    assert sources[2][0].key == f"{base}/a.jpg"

    body = f"<Error><Code>AccessDenied</Code><Message>not with {secret}</Message></Error>".encode()
    server.interfere = lambda request: ("403 Forbidden", body)
    for attempt in (
        *(lambda source=source: one_pass(source) for source in sources),
        lambda: pf.open(tmp_path / "list.csv"),
        lambda: pf.open(f"http://me:{secret}@{host}/{bucket.name}/a.tar"),
        lambda: pf.open(f"s3://me:{secret}@{bucket.name}/a.tar", storage_options=server.options),
        lambda: pf.open([f"{base}/a.jpg{signed}", 5]),
    ):
        with pytest.raises((OSError, TypeError, ValueError, pf.DataError)) as caught:
            attempt()
        shown.append(traceback.format_exception(caught.value))
    assert secret not in repr(shown)
    assert all(secret.encode() not in path.read_bytes() for path in Path(os.environ["PIXFEED_CACHE_DIR"]).rglob("*.*"))


def test_headers_go_to_one_host_only(bucket, server):
    bucket.put("a.jpg", PHOTOS[0])
    other = server.endpoint.replace("127.0.0.1", "localhost")
    urls = [f"{endpoint}/{bucket.name}/a.jpg" for endpoint in (server.endpoint, other)]
    server.requests.clear()
    server.interfere = lambda request: ("200 OK", PHOTOS[0])
    assert stored_bytes(pf.open(urls, storage_options={"headers": {"X-Token": "abc"}})) == [PHOTOS[0]] * 2
    sent = {request["HTTP_HOST"].partition(":")[0]: request.get("HTTP_X_TOKEN") for request in server.requests}
    assert sent == {"127.0.0.1": "abc", "localhost": None}


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("https://me:p@ss@host/a.tar?sig=x/y#z", "https://host/a.tar"),
        ("sftp://me:pa/ss@host/a.tar", "sftp://host/a.tar"),
        ("simplecache::az://box/a.tar?sig=x", "simplecache::az://box/a.tar"),
        ("http://host:80/a@2x.jpg", "http://host:80/a@2x.jpg"),
        ("hf://datasets/me/set@main/a-?.parquet", "hf://datasets/me/set@main/a-?.parquet"),
    ],
)
def test_public_form_of_a_url(url, shown):
    assert public(url) == shown


@settings(max_examples=50)
@given(reads=st.lists(st.tuples(st.integers(0, 30_100), st.integers(0, 9000)), min_size=1, max_size=8))
def test_a_remote_file_reads_like_bytes(monkeypatch, reads):
    monkeypatch.setattr(files, "REQUEST_BYTES", 1000)
    content, store = np.random.default_rng(0).bytes(30_000), Store("memory://bytes")
    store.fs.pipe("/bytes", content)
    remote = files.RemoteFiles([store.look(store.entry("memory://bytes"))])
    with remote.open(0) as stream:
        for offset, length in reads:
            stream.seek(offset)
            assert stream.read(length) == remote.read(0, offset, length) == content[offset : offset + length]
    offsets = sorted(offset for offset, _ in reads)
    assert remote.gather(0, np.array(offsets), 9).tobytes() == b"".join(
        (content + bytes(200))[o : o + 9] for o in offsets
    )
    store.fs.rm("/bytes")
