import pytest


@pytest.fixture(autouse=True)
def simulated(rayk8s_platform):
    if not rayk8s_platform.simulated:
        pytest.skip("scripts simulated pods: use --rayk8s-provider embedded")
