import pytest
from hypothesis import HealthCheck, settings

import vkiln
from vkiln.runtime import paths

settings.register_profile(
    "vkiln", derandomize=True, database=None, deadline=None, suppress_health_check=[HealthCheck.too_slow]
)
settings.load_profile("vkiln")


@pytest.fixture(scope="session", autouse=True)
def no_stored_winners(tmp_path_factory):
    """Keep the developer's own winners from the tests, and the tests' from the developer."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("VKILN_TUNING", str(tmp_path_factory.mktemp("winners") / "tuning.json"))
        yield


@pytest.fixture(scope="session")
def dev():
    with vkiln.Device(validate=True) as device:
        yield device


@pytest.fixture(scope="session")
def library():
    return vkiln.Library(paths.builtin_library())
