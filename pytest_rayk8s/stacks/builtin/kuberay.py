"""KubeRay."""

from __future__ import annotations

import mmap

from ...fields import Object
from ..component import Component, Local
from ..edits import manager_of, operator_of


def _adjust(objects: list[Object]) -> None:
    # A new leader would first sit out the old one's lease.
    manager = manager_of(operator_of(objects))
    if any("leader-election" in word for word in manager.get("args") or ()):
        return
    manager["args"] = [*(manager.get("args") or ()), "--enable-leader-election=false"]


def _local(local: Local) -> list[str]:
    arguments = ["--enable-leader-election=false", "--metrics-addr=0", "--reconcile-concurrency=8"]
    with local.program.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as program:
        # Older versions exit on a flag that they do not know.
        if program.find(b"QPS value for the client communicating") >= 0:
            arguments += ["--qps=1000", "--burst=2000"]
    return [*arguments, f"--health-probe-bind-address={local.health_address}"]


KUBERAY = Component(
    "kuberay",
    "v1.7.0",
    repository="ray-project/kuberay",
    module="github.com/ray-project/kuberay/ray-operator",
    module_folder="ray-operator",
    kustomize="config/default",
    image="quay.io/kuberay/operator",
    manages=("ray.io/RayCluster", "ray.io/RayJob", "ray.io/RayService"),
    adjust=_adjust,
    local=_local,
)
