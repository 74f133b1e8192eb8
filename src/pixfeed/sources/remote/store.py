"""Requests to one fsspec file system: retried, checked against the version that was opened, and free of secrets."""

import hashlib
import os
import random
import secrets
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

from pixfeed.extras import require
from pixfeed.sources.fetching import READS_IN_FLIGHT
from pixfeed.sources.remote.urls import WEB, public, scheme_of, scrubbed, without_user
from pixfeed.sources.stored import CHANGED, FileChanged

ATTEMPTS = 5
FIRST_PAUSE = 0.25  # seconds; it doubles with each attempt
_WHOLE_FILE_BYTES = 64 << 20  # at most, from a web server that cannot send ranges
_S3 = ("s3", "s3a")
_VERSION_FIELDS = ("ETag", "etag", "blob_id", "generation", "mtime", "LastModified", "Last-Modified", "created")
_HTTP_ERRORS = {401: PermissionError, 403: PermissionError, 404: FileNotFoundError, 410: FileNotFoundError}


def concurrently[T, R](function: Callable[[T], R], items: Iterable[T], at_once: int = READS_IN_FLIGHT) -> list[R]:
    """`map`, with the requests in flight together."""
    items = list(items)
    if len(items) < 2:
        return [function(item) for item in items]
    results: list[R] = []
    with ThreadPoolExecutor(at_once, "pixfeed-request") as pool:
        for start in range(0, len(items), 4096):  # A future takes 2 kB.
            results += pool.map(function, items[start : start + 4096])
    return results


@dataclass(frozen=True, slots=True)
class Entry:
    """A file or folder in a store."""

    store: Store = field(repr=False)
    path: str = field(repr=False)  # as the file system wants it; it may hold a secret
    name: str  # the URL as it may be shown
    size: int | None = None
    version: int = 0  # a hash of what the store tells, or 0
    is_folder: bool = False

    def below(self, relative: str) -> Entry:
        """What may be in this folder. Nothing is known of it yet."""
        return Entry(self.store, f"{self.path.rstrip('/')}/{relative}", f"{self.name.rstrip('/')}/{relative}")

    @property
    def base(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def parent(self) -> Entry:
        path = public(self.path) if self.store.scheme in WEB else self.path
        return Entry(self.store, path.rpartition("/")[0], self.name.rpartition("/")[0], is_folder=True)

    def stamp(self) -> str:
        """Changes with the content. Without a version nothing can be known again, so it is new each time."""
        state = without_user(self.path), self.size, self.version or secrets.token_hex(8)
        return hashlib.sha256(ascii(state).encode()).hexdigest()[:32]


class Store:
    """It pickles with its options, and connects anew in each process."""

    def __init__(self, url: str, options: Mapping[str, Any] | None = None) -> None:
        if not isinstance(options, Mapping | None):
            raise TypeError(f"storage_options must be a dict, got a {type(options).__name__}")
        self._url, self.options, self.scheme = url, dict(options or {}), scheme_of(url)
        self._connections: dict[int, Any] = {}  # by process; a parent's is kept, since closing it would disturb it

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_connections": {}}

    @property
    def fs(self) -> Any:
        if (process := os.getpid()) not in self._connections:
            self._connections[process] = self._connect()
        return self._connections[process]

    @property
    def _is_web(self) -> bool:
        return self.scheme in WEB and "::" not in self._url

    def _connect(self) -> Any:
        is_s3, options = self.scheme in _S3, self.options
        require("s3fs" if is_s3 else "fsspec", extra="s3" if is_s3 else "remote", purpose=f"Reading {self.scheme}://")
        import fsspec

        if is_s3 and "::" not in self._url:
            if without_user(self._url) != self._url:
                raise ValueError(
                    f"{public(self._url)}: pass the key and the secret in storage_options=, not in the URL"
                )
            settings = fsspec.config.conf.get("s3", {}) | options
            # The default of 10 connections would bound the reads in flight.
            config = {"max_pool_connections": 2 * READS_IN_FLIGHT, **(settings.get("config_kwargs") or {})}
            options = {"use_listings_cache": False, **options, "config_kwargs": config}
        elif self._is_web:
            options = {"retries": 0, **options}  # Its own attempts would multiply ours, and log the URL's secrets.
        try:
            return fsspec.core.url_to_fs(self._url, **options)[0]
        except Exception as error:
            kind = next((kind for kind in (ImportError, TypeError, OSError) if isinstance(error, kind)), ValueError)
            message = f"Cannot open {public(self._url)}: {scrubbed(str(error), self._url, self.options)}"
        raise kind(message)

    def entry(self, url: str) -> Entry:
        """What may be at a URL of this store. No request is made."""
        if self.scheme in WEB and "::" not in url:
            return Entry(self, url, public(url))
        first = url.split("::")[0] if "://" in url.split("::")[0] else url[url.rfind("::", 0, url.find("://")) + 2 :]
        return Entry(self, self.fs._strip_protocol(first), public(url).rstrip("/"))

    def look(self, entry: Entry) -> Entry | None:
        """The entry as it is now, if it exists."""

        def ask() -> Any:
            self.fs.invalidate_cache(entry.path)
            try:
                return self.fs.info(entry.path)
            except FileNotFoundError as error:  # For the web, fsspec reports every failure as this.
                raise (error.__cause__ if self.scheme in WEB else None) or error from None

        try:
            return _described(entry, self._ask(entry, ask))
        except FileNotFoundError:
            return None

    def children(self, folder: Entry) -> list[Entry]:
        """What is directly in a folder, by name."""
        return self._list(folder, lambda: self.fs.ls(folder.path, detail=True))

    def descendants(self, folder: Entry) -> list[Entry]:
        """The files at any depth, by name."""
        return self._list(folder, lambda: self.fs.find(folder.path, detail=True).values())

    def _list(self, folder: Entry, ask: Callable[[], Iterable[Mapping[str, Any]]]) -> list[Entry]:
        self.fs.invalidate_cache(folder.path)
        try:
            infos = self._ask(folder, ask)
        except FileNotFoundError:
            return []
        start = folder.path.rstrip("/") + "/" if folder.path else ""
        found = {
            relative: info
            for info in infos
            if info["name"].startswith(start)
            and (relative := info["name"][len(start) :].rstrip("/"))
            and (info["type"] == "directory" or not info["name"].endswith("/"))  # S3's stand-ins for folders
        }
        return [_described(folder.below(relative), found[relative]) for relative in sorted(found)]

    def read(self, entry: Entry, start: int, stop: int) -> bytes:
        """A range of a file of known size, from the version that the entry describes."""
        stop = min(stop, entry.size or 0)
        if start >= stop:
            return b""
        try:
            return self._ask(entry, lambda: self._read_checked(entry, start, stop))
        except FileNotFoundError:
            raise FileChanged(f"{entry.name} has been removed since it was opened.") from None

    def read_whole(self, entry: Entry, most: int) -> bytes:
        """Up to about `most` bytes of a file, in one request. What the entry knows of the file must still hold."""
        data, version = self._ask(entry, lambda: self._get(entry, 0, most))
        if entry.size not in (None, len(data)) or (version and entry.version and version != entry.version):
            raise FileChanged(f"{entry.name} has changed since it was listed. Open the data set again.")
        return data

    def _read_checked(self, entry: Entry, start: int, stop: int) -> bytes:
        data, version = (self._web_range(entry, start, stop), None) if self._is_web else self._get(entry, start, stop)
        if version is None:
            now = self.look(entry)
            version = now.version if now and now.size == entry.size else None
        if version is None or (version != entry.version and version and entry.version):
            raise FileChanged(f"{entry.name} {CHANGED}.")
        if len(data) != stop - start:
            raise OSError(f"asked for {stop - start:,} bytes and got {len(data):,}")
        return data

    def _web_range(self, entry: Entry, start: int, stop: int) -> bytes:
        """Through a file, since `cat_file` takes in all that a server sends, however little was asked for."""
        from aiohttp import ClientPayloadError

        try:
            with self.fs.open(entry.path, size=entry.size, cache_type="none") as file:
                file.seek(start)
                return bytes(file.read(stop - start))
        except ClientPayloadError:  # The file has shrunk, or the answer was cut short. The caller finds out which.
            return b""
        except ValueError:  # The server ignores ranges, as `python -m http.server` does.
            if (entry.size or 0) > _WHOLE_FILE_BYTES:
                raise _Lasting("the server cannot send parts of a file. Download it first") from None
            return bytes(self.fs.cat_file(entry.path)[start:stop])

    def _get(self, entry: Entry, start: int, stop: int) -> tuple[bytes, int | None]:
        """Some bytes, with their file's version where the same request tells it."""
        fs = self.fs
        if fs.protocol != _S3:
            return fs.cat_file(entry.path, start=start, end=stop), None
        from fsspec.asyn import sync

        bucket, key, version = fs.split_path(entry.path)
        request = {"Bucket": bucket, "Key": key, "Range": f"bytes={start}-{stop - 1}", **fs.req_kw}

        async def get() -> tuple[bytes, int | None]:
            try:
                reply = await fs._call_s3("get_object", **request, **({"VersionId": version} if version else {}))
            except OSError as error:
                if getattr(error.__cause__, "response", {}).get("Error", {}).get("Code") == "InvalidRange":
                    return b"", None  # The file is empty, or has shrunk.
                raise
            try:
                return await reply["Body"].read(), _version(reply) or None
            finally:
                reply["Body"].close()

        return sync(fs.loop, get)  # type: ignore[no-any-return]

    def _ask[R](self, entry: Entry, request: Callable[[], R]) -> R:
        """Raises `FileNotFoundError`, `PermissionError`, or after the last attempt `ConnectionError`."""
        self.fs  # noqa: B018  (A fault in the options is not worth another attempt.)
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return request()
            except FileChanged, MemoryError:
                raise
            except Exception as error:
                kind = _kind(error)
                reason = scrubbed(str(error) or type(error).__name__, f"{self._url} {entry.path}", self.options)
                lasting = isinstance(error, _Lasting) or kind is not ConnectionError
            if lasting or attempt == ATTEMPTS:
                break
            time.sleep(FIRST_PAUSE * 2 ** (attempt - 1) * _jitter.uniform(0.5, 1.5))
        # Raised out here, so that no traceback shows the original message.
        if kind is FileNotFoundError:
            raise kind(f"There is no file or folder {entry.name}")
        remedy = {PermissionError: " Check the credentials.", TypeError: " Check storage_options=."}.get(kind, "")
        tries = f" in {attempt} attempts" if attempt > 1 else ""
        raise kind(f"Cannot read {entry.name}{tries}: {reason.rstrip('.')}.{remedy}")


_jitter = random.SystemRandom()  # The global generator is the user's.


class _Lasting(Exception):
    """A failure that another attempt would only repeat."""


def _kind(error: Exception) -> type[Exception]:
    if "Credentials" in type(error).__name__:
        return PermissionError
    for kind in (FileNotFoundError, PermissionError, TypeError):
        if isinstance(error, kind):
            return kind
    return _HTTP_ERRORS.get(getattr(error, "status", 0), ConnectionError)


def _described(entry: Entry, info: Mapping[str, Any]) -> Entry:
    return Entry(entry.store, entry.path, entry.name, info.get("size"), _version(info), info["type"] == "directory")


def _version(info: Mapping[str, Any]) -> int:
    text = next((str(info[name]).strip('"') for name in _VERSION_FIELDS if info.get(name)), "")
    return int.from_bytes(hashlib.sha256(ascii(text).encode()).digest()[:7]) + 1 if text else 0
