import pytest


@pytest.fixture(autouse=True)
def only_on_embedded(simulated):
    """Every test here scripts simulated pods."""
