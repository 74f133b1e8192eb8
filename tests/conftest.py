import os

import pytest
from hypothesis import settings

from benchmarks.contenders.local_ray import PRIVATE, local_ray

# Both would report their use over the network.
os.environ.update(ORT_DISABLE_TELEMETRY="1", NNCF_CI="1")
os.environ.update(PRIVATE)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True, scope="session")
def _own_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIXFEED_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="class")
def ray_cluster():
    with local_ray(cpus=2):
        yield
