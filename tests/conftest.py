import os

import pytest
from hypothesis import HealthCheck, settings

from pytest_rayk8s.host.cache import cache_folder

from .support.runs import Project

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
# pytester gives its runs another home, and they must not build everything again.
CACHE = cache_folder()
HOME = os.environ.get("HOME", "")


@pytest.fixture
def project_provider():
    return "embedded"


@pytest.fixture
def project(pytester, monkeypatch, project_provider):
    project = Project(pytester, monkeypatch, project_provider)
    monkeypatch.setenv("RAYK8S_CACHE_DIR", str(CACHE))
    monkeypatch.setenv("HOME", HOME)
    yield project
    project.clean_up()


@pytest.fixture
def simulated(rayk8s_platform):
    if not rayk8s_platform.simulated:
        pytest.skip("scripts simulated pods: use --rayk8s-provider embedded")
