"""Juju's models, applications and units."""

import pytest

from ...support.objects import brief, make, pod, verdict_of

API = "status.juju.is/v1"


def status(workload, agent="idle", **rest):
    return {"workload": {"current": workload}, "agent": {"current": agent}, **rest}


@pytest.mark.parametrize(
    ("spec", "said", "expected"),
    [
        ({}, status("active"), ("ready", "active")),
        ({}, status("active", "executing"), ("waiting", "executing")),
        ({}, status("active", "failed"), ("error", "failed")),
        ({}, status("error"), ("error", "error")),
        ({}, status("maintenance"), ("waiting", "maintenance")),
        ({}, status("blocked"), ("blocked", "blocked")),
        ({"status": "blocked"}, status("blocked"), ("ready", "blocked")),
        ({"status": ""}, status("maintenance"), ("ready", "maintenance")),
        ({"status": ""}, status("terminated"), ("waiting", "terminated")),
        ({"pod": "other"}, status("active"), ("waiting", "PodMissing")),
        ({}, status("active", error="lost"), ("waiting", "StatusError")),
    ],
)
def test_unit(spec, said, expected):
    unit = make(API, "Unit", "u", spec={"status": "active", "pod": "p"} | spec, status=said)
    verdict = verdict_of(unit, pod())
    assert brief(verdict) == expected
    assert verdict.units == 1


@pytest.mark.parametrize(
    ("scale", "said", "expected"),
    [
        (1, status("active"), ("ready", "Ready")),
        (0, status("unknown"), ("ready", "Ready")),
        (2, status("active"), ("waiting", "UnitsMissing")),
        (1, status("maintenance"), ("waiting", "maintenance")),
        (1, status("blocked"), ("blocked", "blocked")),
        (1, status("active", error="lost"), ("waiting", "StatusError")),
    ],
)
def test_model_with_one_application(scale, said, expected):
    model = make(API, "Model", "m", spec={"applications": ["a"]})
    application = make(API, "Application", "a", spec={"status": "active", "scale": scale}, status=said)
    unit = make(API, "Unit", "u", application, spec={"pod": "p"}, status=status("active"))
    assert brief(verdict_of(model, application, unit, pod())) == expected


def test_empty_model_is_never_ready():
    assert brief(verdict_of(make(API, "Model", "m"))) == ("waiting", "NothingToWaitFor")
