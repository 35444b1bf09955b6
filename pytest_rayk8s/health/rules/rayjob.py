"""RayJobs."""

from __future__ import annotations

from dataclasses import replace

from ... import fields
from ...model import RAY_CLUSTER, Verdict
from ..digest import plain, summarize
from ..registry import rule
from ..replicas import refusal, refused, suspension
from ..subject import Subject
from .ray import OPERATORS, cluster_roles, invalid_spec

# KubeRay 1.0 has no failed state, and tries these again.
_OLD_SETBACKS = ("FailedToGetOrCreateRayCluster", "FailedJobDeploy")


@rule(
    "ray.io",
    "RayJob",
    finite=True,
    runs_pods=True,
    roles=lambda job: cluster_roles(fields.mapping(job, "spec.rayClusterSpec")),
    state_field="jobDeploymentStatus",
    creation_events=["CreatedRayCluster", "CreatedRayJobSubmitter"],
    operators=OPERATORS,
)
def ray_job(obj: Subject) -> Verdict:
    stage, outcome = obj.text("status.jobDeploymentStatus"), obj.text("status.jobStatus")
    # Only KubeRay 1.0 gives an end time to a job that it still calls Running.
    if outcome == "SUCCEEDED" and (stage == "Complete" or (stage == "Running" and obj.get("status.endTime"))):
        return obj.succeeded("Complete")
    if stage == "ValidationFailed":
        return replace(obj.failed(stage, obj.text("status.message")), retryable=False)
    if stage == "Failed" or (stage == "Complete" and outcome in ("FAILED", "STOPPED")):
        return _failure(obj, outcome)
    if invalid := invalid_spec(obj):
        return invalid
    if suspended := suspension(obj, obj.get("spec.suspend")):
        return suspended
    if stage == "Retrying":
        obj.ignore(obj.children("Job") + obj.children("RayCluster"))
        return obj.waiting(stage, "an attempt failed, and the next is being set up")

    failures, limit = obj.number("status.failed"), obj.number("spec.backoffLimit")
    retry = f"the RayJob retries (backoffLimit {limit})" if failures < limit else ""
    obj.excuse(obj.children("Job"), retry)
    if outcome in ("FAILED", "STOPPED"):
        failure = _failure(obj, outcome)
        if retry and outcome == "FAILED":
            return obj.waiting("Retrying", f"{failure.message}; {retry}")
        return replace(failure, phase="failing")
    if outcome == "SUCCEEDED":
        obj.ignore(obj.children("Job") + obj.children("RayCluster"))
        return obj.waiting("Finishing", "has succeeded and is being wound up")
    return _under_way(obj, stage, outcome)


def _failure(obj: Subject, outcome: str) -> Verdict:
    said = obj.text("status.message")
    reason = obj.text("status.reason") or ("STOPPED" if outcome == "STOPPED" else "AppFailed")
    verdict = obj.failed(reason, f"{reason}: {summarize(said)}".removesuffix(": "))
    if reason == "SubmissionFailed":
        return verdict
    # The submitter only relays the application's failure.
    obj.ignore(obj.children("Job"))
    return replace(verdict, detail=plain(said) or reason)


def _under_way(obj: Subject, stage: str, outcome: str) -> Verdict:
    name = obj.text("status.rayClusterName")
    owned = obj.children("RayCluster")
    clusters = [each for each in owned if name in ("", each.name)]
    obj.ignore(each for each in owned if each not in clusters)
    if chosen := obj.text("spec.clusterSelector", "ray.io/cluster"):
        shared = obj.find(*RAY_CLUSTER, chosen)
        if not shared:
            return obj.blocked("RayClusterNotFound", f"its clusterSelector names RayCluster/{chosen}")
        obj.link(shared)
        clusters = [shared]
    if stage == "Running" and outcome == "RUNNING" and clusters:
        return obj.ready("Running")
    newest = max((each.created for each in obj.children("Job") + owned), default=0.0)
    if stage in ("", "Initializing") and (failure := refusal(obj, newest)):
        return failure
    if stage in _OLD_SETBACKS and (why := obj.text("status.message")):
        return refused(obj, stage, why, obj.moment("status.startTime"))
    if not stage:
        return obj.no_status()
    return obj.waiting(stage, f"the Ray job is {outcome or 'not submitted yet'}")
