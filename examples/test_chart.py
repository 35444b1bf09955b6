"""Test your own Helm chart, with the real Helm."""

from pathlib import Path

import pytest

from pytest_rayk8s import WorkloadError

CHART = Path(__file__).parent / "charts" / "trainer"


def test_chart_installs_and_upgrades(rayk8s):
    release = rayk8s.helm(CHART, values={"epochs": 10}).wait_ready()
    assert len(release.pods()) == 1

    release.upgrade(values={"workers": 1}).wait_ready()
    assert len(release.pods()) == 2
    assert rayk8s.get("ConfigMap", f"{release.name}-settings").object["data"] == {"EPOCHS": "10"}


def test_a_wrong_value_is_named(rayk8s):
    release = rayk8s.helm(CHART, values={"image": "rayproject/Ray:oops"})
    with pytest.raises(WorkloadError, match="InvalidImageName"):
        release.wait_ready()
