"""Test Ray on Kubernetes with real operators, and waits that fail at once with the cause.

Names are imported on first use, so that a pytest run that uses none of them pays nothing.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from . import build
    from .errors import (
        BadInput,
        NeedsContainers,
        Rayk8sError,
        Rejected,
        SetupError,
        WaitFailed,
        WaitTimeout,
        WorkloadBlocked,
        WorkloadError,
    )
    from .handles.asynchronous import (
        AsyncCluster,
        AsyncJob,
        AsyncNode,
        AsyncPod,
        AsyncRayService,
        AsyncRelease,
        AsyncResource,
        AsyncSandbox,
    )
    from .handles.cluster import Cluster
    from .handles.events import Event
    from .handles.job import BatchJob, Job
    from .handles.juju import JujuModel
    from .handles.operator import Operator
    from .handles.platform import Platform, Sandbox, attach
    from .handles.ray_job import RayJob
    from .handles.release import Release
    from .handles.resource import Node, Pod, Resource
    from .handles.service import RayService
    from .health.registry import rule
    from .health.subject import Subject
    from .kube.channels import ExecResult, Forward
    from .model import Change, Goal, History, PodFailure, Stage, Verdict
    from .ray.dashboard import Answer, Dashboard
    from .stacks import Component, Local, Stack, register_stack, stack_named

__all__ = [
    "Answer",
    "AsyncCluster",
    "AsyncJob",
    "AsyncNode",
    "AsyncPod",
    "AsyncRayService",
    "AsyncRelease",
    "AsyncResource",
    "AsyncSandbox",
    "BadInput",
    "BatchJob",
    "Change",
    "Cluster",
    "Component",
    "Dashboard",
    "Event",
    "ExecResult",
    "Forward",
    "Goal",
    "History",
    "Job",
    "JujuModel",
    "Local",
    "NeedsContainers",
    "Node",
    "Operator",
    "Platform",
    "Pod",
    "PodFailure",
    "RayJob",
    "RayService",
    "Rayk8sError",
    "Rejected",
    "Release",
    "Resource",
    "Sandbox",
    "SetupError",
    "Stack",
    "Stage",
    "Subject",
    "Verdict",
    "WaitFailed",
    "WaitTimeout",
    "WorkloadBlocked",
    "WorkloadError",
    "attach",
    "build",
    "register_stack",
    "rule",
    "stack_named",
]

#: The public names of each module.
_NAMES = {
    "errors": (
        "BadInput",
        "NeedsContainers",
        "Rayk8sError",
        "Rejected",
        "SetupError",
        "WaitFailed",
        "WaitTimeout",
        "WorkloadBlocked",
        "WorkloadError",
    ),
    "handles.asynchronous": (
        "AsyncCluster",
        "AsyncJob",
        "AsyncNode",
        "AsyncPod",
        "AsyncRayService",
        "AsyncRelease",
        "AsyncResource",
        "AsyncSandbox",
    ),
    "handles.cluster": ("Cluster",),
    "handles.events": ("Event",),
    "handles.job": ("BatchJob", "Job"),
    "handles.juju": ("JujuModel",),
    "handles.operator": ("Operator",),
    "handles.platform": ("Platform", "Sandbox", "attach"),
    "handles.ray_job": ("RayJob",),
    "handles.release": ("Release",),
    "handles.resource": ("Node", "Pod", "Resource"),
    "handles.service": ("RayService",),
    "health.registry": ("rule",),
    "health.subject": ("Subject",),
    "kube.channels": ("ExecResult", "Forward"),
    "model": ("Change", "Goal", "History", "PodFailure", "Stage", "Verdict"),
    "ray.dashboard": ("Answer", "Dashboard"),
    "stacks": ("Component", "Local", "Stack", "register_stack", "stack_named"),
}


def __getattr__(name: str) -> Any:
    if name == "build":
        return import_module(".build", __name__)
    for module, names in _NAMES.items():
        if name in names:
            return getattr(import_module(f".{module}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
