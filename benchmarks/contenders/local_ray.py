"""A Ray cluster on this machine that talks to no other host. The tests use it too."""

import os
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

PRIVATE = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # On every system, this keeps Ray on loopback.
    "RAY_AUTH_MODE": "token",
    "RAY_AUTH_TOKEN": secrets.token_hex(),  # A process keeps its first, so its next cluster needs the same.
    "RAY_DATA_DISABLE_PROGRESS_BARS": "1",
}


@contextmanager
def local_ray(cpus: int) -> Iterator[None]:
    """Ray reads some of its settings when it is imported, so import it only within this."""
    with patch.dict(os.environ, PRIVATE), tempfile.TemporaryDirectory(prefix="ray") as home:
        import ray

        if ray._private.ray_constants.ENABLE_RAY_CLUSTER:
            raise RuntimeError("Ray was imported too early to be kept on loopback")
        # Without this file, Ray asks the clouds' metadata services where it is, even with usage statistics off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        with patch.dict(os.environ, HOME=home):
            ray.init("local", num_cpus=cpus, include_dashboard=False, _temp_dir=home, logging_level="warning")
        try:
            yield
        finally:
            ray.shutdown()
