"""pixfeed on Parquet files and on an S3 server, and on the same photos in a folder."""

import math
import os
import subprocess
import sys
import time
from collections.abc import Iterable
from contextlib import closing
from itertools import islice
from typing import Any

import pixfeed as pf
from pixfeed.loader.blocks import SHUFFLE_MEMORY

from . import stored
from .job import Job
from .meters import Figures, proc_mb
from .ours import _epochs
from .workloads import check_batch


def _repeated(paths: Iterable[Any], job: Job) -> list[Any]:
    """More than the loader's window holds. Repeats are separate samples, so nothing read for one serves another."""
    stored_bytes = sum(path.stat().st_size for path in stored.shards(job).iterdir())
    return sorted(paths) * math.ceil(1.5 * SHUFFLE_MEMORY / stored_bytes)


def _rate(data: Any, job: Job) -> Figures:
    """Whole later epochs, since a window is filled at the start of one and drained at its end."""
    with closing(_epochs(data, job)) as batches:
        check_batch(next(batches), job)
        steps = math.ceil(len(data) / job.batch)
        for _ in range(steps):
            next(batches)
        start, cpu, images = time.perf_counter(), time.process_time(), 0
        while (seconds := time.perf_counter() - start) < job.seconds:
            images += sum(map(len, islice(batches, steps)))
        busy, peak = (time.process_time() - cpu) / seconds, proc_mb("/proc/self/status", "VmHWM")
        return {"images_per_s": images / seconds, "busy_cores": busy, "peak_mb": peak}


def folder(job: Job) -> Figures:
    return _rate(pf.open(_repeated(stored.folder(job).glob("*/*"), job)), job)


def parquet(job: Job) -> Figures:
    return _rate(pf.open(_repeated(stored.parquet(job, job.variant).iterdir(), job)), job)


def s3(job: Job) -> Figures:
    """The variant is the delay in milliseconds. Opening builds the index, since the cache starts empty."""
    import boto3

    command = [sys.executable, "-m", "benchmarks.contenders.s3_server", str(int(job.variant) / 1000)]
    for name in [name for name in os.environ if name.startswith("AWS_") or name.lower().endswith("_proxy")]:
        del os.environ[name]
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_DEFAULT_REGION="us-east-1")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as server:
        endpoint = f"http://127.0.0.1:{int(server.stdout.readline())}"
        client = boto3.client("s3", endpoint_url=endpoint, aws_access_key_id="dummy", aws_secret_access_key="dummy")
        client.create_bucket(Bucket="photos")
        for shard in stored.shards(job).iterdir():
            client.put_object(Bucket="photos", Key=shard.name, Body=shard.read_bytes())
        options, start = {"endpoint_url": endpoint, "key": "dummy", "secret": "dummy"}, time.perf_counter()
        urls = [f"s3://photos/{shard.name}" for shard in stored.shards(job).iterdir()]
        pf.open("s3://photos", storage_options=options)
        open_s = time.perf_counter() - start
        return {"open_s": open_s, **_rate(pf.open(_repeated(urls, job), storage_options=options), job)}
