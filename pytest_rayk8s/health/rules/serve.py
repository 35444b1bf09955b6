"""RayServices."""

from __future__ import annotations

from dataclasses import replace

from ... import fields
from ...fields import Object
from ...model import Verdict
from ..digest import plain, summarize
from ..entry import Entry
from ..registry import rule
from ..replicas import is_current, is_up, refusal, suspension
from ..subject import Subject
from ..world import ray_group
from .ray import OPERATORS, cluster_roles, invalid_spec, wanted_workers

# An edit that changes nothing in the status leaves observedGeneration behind for good.
_CATCH_UP = 15.0


@rule(
    "ray.io",
    "RayService",
    runs_pods=True,
    roles=lambda service: cluster_roles(fields.mapping(service, "spec.rayClusterConfig")),
    state_field="serviceStatus",
    creation_events=["CreatedRayCluster"],
    operators=OPERATORS,
)
def ray_service(obj: Subject) -> Verdict:
    ready = obj.condition("Ready")
    edited = obj.memory().changed_at or obj.first_seen
    if obj.behind and obj.mapping("status") and not obj.has_stood(edited, _CATCH_UP):
        return obj.waiting("NotObserved", "its status is about an earlier spec")
    if ready.false and ready.reason in ("ValidationFailed", "InitializingTimeout"):
        return obj.error(ready.reason, ready.message)
    if invalid := invalid_spec(obj):
        return invalid
    if suspended := suspension(obj, obj.get("spec.suspend")):
        return suspended

    active, pending = obj.mapping("status.activeServiceStatus"), obj.mapping("status.pendingServiceStatus")
    upgrading = fields.text(pending, "rayClusterName")
    names = {fields.text(active, "rayClusterName"), upgrading} - {""}
    clusters = [each for each in obj.children("RayCluster") if not names or each.name in names]
    obj.ignore(each for each in obj.children("RayCluster") if each not in clusters)
    applications = fields.mapping(pending if upgrading else active, "applicationStatuses")
    troubles = [verdict for name, app in applications.items() if (verdict := _trouble(obj, name, app))]
    if troubles:
        return next((each for each in troubles if each.state == "error"), troubles[0])
    if not clusters:
        return refusal(obj) or obj.waiting("Initializing", "has no RayCluster yet")
    if upgrading and fields.text(active, "rayClusterName"):
        return obj.waiting("UpgradeInProgress", f"RayCluster/{upgrading} is not serving yet")
    serving = ready.true if ready.status else obj.text("status.serviceStatus") == "Running"
    if not serving or upgrading or not applications:
        complaints = obj.events("FailedToUpdateServeApplications")
        message = summarize(complaints[-1].message) if complaints else ready.message
        return obj.waiting((not ready.true and ready.reason) or "Initializing", message)
    # KubeRay calls a worker ready only while a Serve replica runs on it.
    obj.relax(each for each in clusters if _only_idle_workers_unready(obj, each))
    return obj.ready(ready.reason or "Running")


def _only_idle_workers_unready(obj: Subject, cluster: Entry) -> bool:
    pods = [pod for pod in obj.children_of(cluster) if pod.kind == "Pod" and is_current(pod)]
    heads = [pod for pod in pods if not ray_group(pod)]
    workers = sum(map(wanted_workers, cluster.items("spec.workerGroupSpecs")))
    containers = [status for pod in pods for status in pod.items("status.containerStatuses") or [{}]]
    running = all(fields.dig(status, "state.running") is not None for status in containers)
    return len(heads) == 1 and is_up(heads[0]) and running and len(pods) > workers


def _trouble(obj: Subject, name: str, application: Object) -> Verdict | None:
    status = fields.text(application, "status") or "NOT_STARTED"
    if status == "RUNNING":
        return None
    # When a constructor raises, the application's message is generic and the deployment's has the cause.
    deployments = fields.mapping(application, "serveDeploymentStatuses").values()
    said = [fields.text(each, "message") for each in deployments if fields.text(each, "status") != "HEALTHY"]
    cause = next(filter(None, said), fields.text(application, "message"))
    message = f"application {name} is {status}: {summarize(cause)}".removesuffix(": ")
    if status == "DEPLOY_FAILED" or (status == "UNHEALTHY" and "Traceback" in cause):
        return replace(obj.error(status, message), detail=plain(cause))
    return obj.waiting(status, message)
