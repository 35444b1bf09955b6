"""Kinds that have no rule."""

import pytest

from ...support.objects import brief, condition, make, pod, verdict_of


@pytest.mark.parametrize(
    ("api_version", "kind", "passive"),
    [
        ("v1", "ConfigMap", True),
        ("rbac.authorization.k8s.io/v1", "Role", True),
        ("discovery.k8s.io/v1", "EndpointSlice", True),
        ("kueue.x-k8s.io/v1beta2", "Topology", True),
        ("vendor.k8s.io/v1", "Batch", False),
        ("networking.k8s.io/v1", "NewKind", False),
        ("v1", "PersistentVolume", False),
        ("example.com/v1", "Topology", False),
    ],
)
def test_only_listed_kinds_are_ready_by_existing(api_version, kind, passive):
    expected = ("ready", "Exists") if passive else ("waiting", "NoStatus")
    assert brief(verdict_of(make(api_version, kind, "x"))) == expected


def conditions(*listed, **rest):
    return {"conditions": list(listed), **rest}


@pytest.mark.parametrize(
    ("status", "state", "reason", "phase"),
    [
        (conditions(condition("Failed", reason="NoDriver")), "error", "NoDriver", "failed"),
        (conditions(condition("Ready"), condition("Stalled")), "error", "Stalled", ""),
        (conditions(condition("Complete")), "ready", "Complete", "succeeded"),
        (conditions(condition("Succeeded", "False")), "error", "Failed", "failed"),
        (conditions(condition("Succeeded", "False"), condition("Running")), "ready", "Running", ""),
        (conditions(condition("Ready"), condition("Reconciling")), "waiting", "Reconciling", ""),
        (conditions(condition("Ready", observedGeneration=1)), "waiting", "NotObserved", ""),
        (conditions(condition("Ready", observedGeneration=2)), "ready", "Ready", ""),
        (conditions(condition("Ready"), observedGeneration=1), "waiting", "NotObserved", ""),
        (conditions(condition("Available", "False")), "waiting", "NotAvailable", ""),
        (conditions(condition("Programmed")), "ready", "Programmed", ""),
        (conditions(condition("Ready", "False"), phase="Error"), "error", "Error", "failed"),
        ({"phase": "Completed"}, "ready", "Completed", "succeeded"),
        ({"state": "healthy"}, "ready", "healthy", ""),
        ({"phase": "Failed", "reason": "Why"}, "error", "Why", "failed"),
        ({"phase": "Loading"}, "waiting", "Loading", ""),
        ({"count": 1}, "waiting", "UnknownStatus", ""),
    ],
)
def test_conventional_status(status, state, reason, phase):
    obj = make("vendor.k8s.io/v1", "Batch", "b", status=status)
    obj["metadata"]["generation"] = 2
    verdict = verdict_of(obj)
    assert (verdict.state, verdict.reason, verdict.phase) == (state, reason, phase)


def test_silent_owner_is_as_ready_as_its_work():
    owner = make("example.com/v1", "App", "a")
    assert brief(verdict_of(owner, pod("p", owner))) == ("ready", "ChildrenReady")
    assert brief(verdict_of(owner, make("v1", "ConfigMap", "c", owner))) == ("waiting", "NoStatus")


def false(name, reason, message=""):
    return condition(name, "False", reason, message)


@pytest.mark.parametrize(
    ("status", "at_first", "later"),
    [
        (conditions(false("Ready", "InstallFailed")), "waiting", "error"),
        (conditions(false("Ready", "InvalidSpec")), "waiting", "error"),
        (conditions(false("Ready", "FetchFailed", "connection refused")), "waiting", "blocked"),
        (conditions(false("Ready", "IssuerNotFound")), "waiting", "blocked"),
        (conditions(false("Ready", "Provisioning")), "waiting", "waiting"),
        (conditions(condition("Ready", "Unknown", "ProbeFailed")), "waiting", "waiting"),
        (conditions(condition("Ready"), false("Synced", "ReconcileError")), "waiting", "error"),
        (conditions(condition("Ready"), false("Synced", "ReconcilePaused")), "waiting", "blocked"),
        (conditions(condition("Ready"), false("Accepted", "Invalid")), "waiting", "error"),
        (conditions(condition("Ready"), condition("Synced"), condition("Accepted")), "ready", "ready"),
        (conditions(condition("Ready"), phase="Failed"), "error", "error"),
        (conditions({"type": "ComparisonError", "message": "no such path"}), "waiting", "error"),
        ({"state": {"phase": "Running"}}, "ready", "ready"),
        ({"applicationState": {"state": "FAILED"}}, "error", "error"),
        (
            {"jobStatus": {"state": "CREATED"}, "reconciliationStatus": {"state": "DEPLOYED"}},
            "waiting",
            "waiting",
        ),
        ({"jobStatus": {"state": "RUNNING"}, "lastStatus": {"state": "FAILED"}}, "ready", "ready"),
        ({"backup": {"state": "Running"}}, "waiting", "waiting"),
    ],
)
def test_further_conventions(status, at_first, later):
    obj = make("example.com/v1", "Thing", "t", status=status)
    assert [verdict_of(obj, at=at).state for at in (5, 600)] == [at_first, later]


def test_nested_failure_gives_its_message():
    status = {"jobStatus": {"state": "FAILED"}, "error": "no such jar"}
    assert verdict_of(make("example.com/v1", "Thing", "t", status=status)).message == "no such jar"
