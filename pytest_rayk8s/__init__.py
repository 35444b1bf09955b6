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
    from .handles.job import BatchJob, Job, RayJob
    from .handles.juju import JujuModel
    from .handles.operator import Operator
    from .handles.platform import Platform, Sandbox, attach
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

# Lightest first: the first that has a name provides it.
_MODULES = (
    "errors",
    "model",
    "health.subject",
    "health.registry",
    "stacks",
    "kube.channels",
    "ray.dashboard",
)
_HANDLES = ("events", "resource", "job", "asynchronous", "platform")


def __getattr__(name: str) -> Any:
    if name == "build":
        return import_module(".build", __name__)
    if name in __all__:
        for module in (*_MODULES, *(f"handles.{each}" for each in _HANDLES)):
            if found := getattr(import_module(f".{module}", __name__), name, None):
                return found
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
