"""A pod's rank in a distributed job."""

from __future__ import annotations

from .. import fields
from ..fields import Object

#: Both of Kubeflow's operators give it to every pod of a PyTorch job, for torchrun.
_NODE_RANK = "PET_NODE_RANK"
_COMPLETION_INDEX = "batch.kubernetes.io/job-completion-index"
_REPLICA_INDEX = "training.kubeflow.org/replica-index"


def rank_of(pod: Object) -> int | None:
    """A pod's node rank in a PyTorch job, or else its index in its Job or role. None if it has neither."""
    for text in (
        fields.text(_rank_variable(pod), "value"),
        fields.text(pod, "metadata.annotations", _COMPLETION_INDEX),
        fields.text(pod, "metadata.labels", _REPLICA_INDEX),
    ):
        if text.isdecimal():
            return int(text)
    return None


def torch_rank_of(pod: Object) -> int | None:
    """A pod's node rank; None unless the pod is a node of a PyTorch job."""
    return rank_of(pod) if _rank_variable(pod) else None


def _rank_variable(pod: Object) -> Object:
    for container in fields.items(pod, "spec.containers"):
        for variable in fields.items(container, "env"):
            if variable.get("name") == _NODE_RANK:
                return variable
    return {}
