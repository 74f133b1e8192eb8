"""A real S3 server on loopback, with dummy credentials. Nothing here can reach another host."""

import itertools
import logging
import os
import threading

import boto3
import pytest
from moto.moto_server.werkzeug_app import create_backend_app
from werkzeug.serving import make_server

from pixfeed.sources.remote import store

SECRET = "dummy-secret-Zq81"
_BUCKETS = itertools.count()


class Server:
    """`interfere` may answer a request in moto's place, with a status and a body."""

    def __init__(self):
        self.moto, self.requests, self.interfere = create_backend_app("s3"), [], None
        self.http = make_server("127.0.0.1", 0, self._answer, threaded=True)
        self.endpoint = f"http://127.0.0.1:{self.http.server_port}"
        self.options = {"endpoint_url": self.endpoint, "key": "dummy-key", "secret": SECRET}

    def _answer(self, request, start_response):
        self.requests.append(request)
        if self.interfere and (answer := self.interfere(request)):
            start_response(answer[0], [("Content-Length", str(len(answer[1])))])
            return [answer[1]]
        return self.moto(request, start_response)

    def gets(self):
        return [r["PATH_INFO"] for r in self.requests if r["REQUEST_METHOD"] == "GET" and not r["QUERY_STRING"]]


@pytest.fixture(scope="module")
def _server():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = Server()
    thread = threading.Thread(target=server.http.serve_forever, args=[0.01])
    thread.start()
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith("AWS_") or name.lower().endswith("_proxy"):
                patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_ENDPOINT_URL", server.endpoint)
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy-key")
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_DEFAULT_REGION", "us-east-1")
        patch.setenv("AWS_MAX_ATTEMPTS", "1")  # Only pixfeed's own attempts are left.
        patch.setattr(store, "FIRST_PAUSE", 0.001)
        server.client = boto3.session.Session().client("s3", endpoint_url=server.endpoint)
        yield server
    server.client.close()
    server.http.shutdown()
    thread.join()
    server.http.server_close()


class Bucket:
    def __init__(self, server):
        self.server, self.name = server, f"bucket{next(_BUCKETS)}"
        self.url = f"s3://{self.name}"
        server.interfere = None
        server.client.create_bucket(Bucket=self.name)

    def put(self, key, data):
        self.server.client.put_object(Bucket=self.name, Key=key, Body=data, ACL="public-read")

    def upload(self, folder):
        for path in folder.rglob("*"):
            if path.is_file():
                self.put(path.relative_to(folder).as_posix(), path.read_bytes())

    def open(self, name, **options):
        import pixfeed as pf

        urls = f"{self.url}/{name}" if isinstance(name, str) else [f"{self.url}/{one}" for one in name]
        return pf.open(urls, storage_options=self.server.options, **options)


@pytest.fixture
def bucket(_server):
    return Bucket(_server)


@pytest.fixture
def server(_server):
    return _server
