import os

import pytest
from hypothesis import HealthCheck, settings
from hypothesis.internal.conjecture import providers
from support import PATIENCE

from benchmarks.contenders.local_ray import PRIVATE, local_ray

# Both would report their use over the network.
os.environ.update(ORT_DISABLE_TELEMETRY="1", NNCF_CI="1")
os.environ.update(PRIVATE)

UNCHECKED = [HealthCheck.too_slow, HealthCheck.function_scoped_fixture]
settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=UNCHECKED)
settings.load_profile("seeded")
# It draws constants from the modules loaded so far, so a test's examples would depend on which tests ran before.
providers.is_local_module_file = lambda path: False


@pytest.fixture(autouse=True, scope="session")
def _own_cache_folder(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PIXFEED_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def _patience():
    """pixfeed stops waiting for a thread that seems stuck. On a busy machine, a sound one can seem so."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("loader.crew.STOP_SECONDS", "loader.crew.FORK_SECONDS", "sources.fetching._WIND_DOWN_SECONDS"):
            patch.setattr(f"pixfeed.{name}", PATIENCE)
        yield


@pytest.fixture(scope="class")
def ray_cluster():
    with local_ray(cpus=2):
        yield
