"""Kubeflow's PyTorchJob and TrainJob."""

from __future__ import annotations

from ... import fields
from ...fields import Object
from ...model import Verdict
from ..registry import rule
from ..replicas import count_pods, refusal, suspension
from ..subject import Subject

_REPLICA_TYPE = "training.kubeflow.org/replica-type"


def _replica_types(job: Object) -> set[str]:
    return {str(role).lower() for role in fields.mapping(job, "spec.pytorchReplicaSpecs")}


@rule(
    "kubeflow.org",
    "PyTorchJob",
    finite=True,
    runs_pods=True,
    retried_by_wrapper=True,
    role_labels=[_REPLICA_TYPE],
    roles=_replica_types,
    group_label=_REPLICA_TYPE,
    operators=["training-operator"],
)
def pytorch_job(obj: Subject) -> Verdict:
    if (failure := obj.condition("Failed")).true:
        return obj.failed(failure.reason or "Failed", failure.message)
    if obj.condition("Succeeded").true:
        return obj.succeeded("PyTorchJobSucceeded")
    if suspended := suspension(obj, obj.get("spec.runPolicy.suspend")):
        return suspended
    roles = obj.mapping("spec.pytorchReplicaSpecs")
    policies = {fields.text(spec, "restartPolicy") or "OnFailure" for spec in roles.values()}
    limit = obj.number("spec.runPolicy.backoffLimit", default=-1)
    pods = obj.children("Pod")
    # Without a limit the operator restarts for ever, which is no budget.
    if limit > 0 and "Never" not in policies:
        obj.excuse_pods(f"the PyTorchJob retries (backoffLimit {limit})")
    if not roles or not (obj.conditions() or pods):
        return refusal(obj) or obj.no_status()
    verdicts = []
    for role, spec in roles.items():
        members = [pod for pod in pods if pod.label(_REPLICA_TYPE) == str(role).lower()]
        done = [pod for pod in members if pod.word == "Succeeded"]
        wanted = fields.number(spec, "replicas", default=1) - len(done)
        verdicts.append(count_pods(obj, members, max(wanted, 0), f"{role} pods"))
    if unready := next((each for each in verdicts if each.state != "ready"), None):
        return unready
    if not obj.condition("Running").true or all(pod.word == "Succeeded" for pod in pods):
        return obj.waiting("NotRunning", "is not running")
    return obj.ready("PyTorchJobRunning")


@rule(
    "trainer.kubeflow.org",
    "TrainJob",
    finite=True,
    runs_pods=True,
    operators=["kubeflow-trainer-controller-manager"],
)
def train_job(obj: Subject) -> Verdict:
    if (failure := obj.condition("Failed")).true:
        return obj.failed(failure.reason or "Failed", f"{failure.reason}: {failure.message}")
    if obj.condition("Complete").true:
        return obj.succeeded("Complete")
    if suspended := suspension(obj, obj.get("spec.suspend")):
        return suspended
    sets = obj.children("JobSet")
    if not sets:
        refused = refusal(obj, 0.0, "TrainJobResourcesCreationFailed")
        return refused or obj.waiting("JobSetMissing", "has no JobSet yet")
    if any(each.condition("Completed").true or each.get("spec.suspend") is True for each in sets):
        return obj.waiting("NotRunning", "its JobSet is not running")
    return obj.ready("Running")
