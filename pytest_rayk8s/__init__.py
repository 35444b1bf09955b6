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
    from .handles.asynchronous import AsyncSandbox
    from .handles.cluster import Cluster
    from .handles.job import Job
    from .handles.juju import JujuModel
    from .handles.platform import Platform, Sandbox, attach
    from .handles.resource import Pod, Resource
    from .health.registry import rule
    from .health.subject import Subject
    from .kube.channels import ExecResult, Forward
    from .model import Change, History, Verdict
    from .ray.dashboard import Answer, Dashboard
    from .stacks import Component, Local, Stack, register_stack, stack_named

__all__ = [
    "Answer",
    "AsyncSandbox",
    "BadInput",
    "Change",
    "Cluster",
    "Component",
    "Dashboard",
    "ExecResult",
    "Forward",
    "History",
    "Job",
    "JujuModel",
    "Local",
    "NeedsContainers",
    "Platform",
    "Pod",
    "Rayk8sError",
    "Rejected",
    "Resource",
    "Sandbox",
    "SetupError",
    "Stack",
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
_HANDLES = ("asynchronous", "platform")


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
