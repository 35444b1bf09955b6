"""Kubernetes' own Job."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from ..ray_images import default_ray_image
from .common import (
    Amount,
    JobManifest,
    Named,
    Priority,
    as_command,
    devices_of,
    manifest,
    pod_template,
    unique,
)


def job(
    command: Sequence[str] = ("true",),
    name: str | None = None,
    *,
    image: str | None = None,
    retries: int = 0,
    cpu: Amount = "100m",
    memory: Amount | None = None,
    gpus: int = 0,
    resources: Mapping[str, Amount] | None = None,
    env: Mapping[str, str] | None = None,
    node_selector: Mapping[str, str] | None = None,
    queue: Named | str | None = None,
    priority: Priority | None = None,
) -> JobManifest:
    """A batch Job with one pod.

    Args:
        command: The program and its arguments. No shell is used.
        image: By default, Ray's own.
        retries: How often a failed pod is replaced.
        name, cpu, memory, gpus, resources, env, node_selector, queue, priority: As for `ray_cluster`.

    >>> rayk8s.apply(build.job(["python", "-c", "print(1)"])).wait()
    """
    pod = pod_template(
        "main", image or default_ray_image(), cpu, memory, devices_of(gpus, resources), env, node_selector
    )
    pod["spec"]["restartPolicy"] = "Never"
    pod["spec"]["containers"][0]["command"] = as_command(command)
    spec = {"backoffLimit": retries, "template": pod}
    return JobManifest(manifest("batch/v1", "Job", name or unique("job"), spec, queue, priority))
