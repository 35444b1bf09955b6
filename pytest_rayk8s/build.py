"""Objects as plain dicts, small enough for a 2-core runner, and named uniquely unless given a name."""

from __future__ import annotations

import copy
import json
import math
import os
from collections.abc import Mapping, Sequence
from typing import Any

from . import fields
from .errors import BadInput
from .fields import Object
from .model import QUEUE_LABEL
from .ray_images import default_ray_image as default_ray_image
from .ray_images import ray_groups as ray_groups
from .ray_images import replace_image as replace_image
from .ray_images import revise_auth

__all__ = ["appwrapper", "job", "ray_cluster", "ray_job", "ray_service"]

Amount = float | str
GPU = "nvidia.com/gpu"
#: A limit takes no room on a node. A head runs a dashboard too, and KubeRay's samples give it this much.
_MEMORY_LIMIT, _HEAD_MEMORY_LIMIT = "3Gi", "5Gi"
_WRAPPER_APIS = {"v1beta2": "workload.codeflare.dev/v1beta2", "v1beta1": "workload.codeflare.dev/v1beta1"}
_HELLO_SERVE = """\
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 0})
def hello(request):
    return "hello"

app = hello.bind()
"""


def ray_cluster(
    name: str | None = None,
    *,
    workers: int = 1,
    cpu: Amount = "100m",
    memory: Amount | None = None,
    gpus: int = 0,
    image: str | None = None,
    env: Mapping[str, str] | None = None,
    node_selector: Mapping[str, str] | None = None,
    token_auth: bool = False,
    queue: Any = None,
) -> Object:
    """A RayCluster. `cpu` and `memory` are for each pod, and `gpus` for each worker.

    >>> rayk8s.apply(build.ray_cluster(workers=2, gpus=1, queue=rayk8s.queue(gpus=2)))
    """
    if not isinstance(workers, int) or workers < 0:
        raise BadInput(f"workers must be a whole number that is not negative, not {workers!r}")

    def group(container: str, gpus: int) -> Object:
        pod = _pod(container, "", cpu, memory, gpus, env, node_selector)
        # Ray would otherwise size itself by the whole machine.
        start = {"num-cpus": str(max(1, math.ceil(_amount("cpu", cpu)))), "object-store-memory": "100000000"}
        return {"rayStartParams": start, "template": pod}

    counts = {"groupName": "workers", "replicas": workers, "minReplicas": 0, "maxReplicas": max(workers, 100)}
    spec: Object = {
        "headGroupSpec": group("ray-head", 0),
        "workerGroupSpecs": [counts | group("ray-worker", gpus)],
    }
    spec["headGroupSpec"]["rayStartParams"]["dashboard-host"] = "0.0.0.0"
    if token_auth:
        spec["authOptions"] = {"mode": "token"}
    replace_image(spec, "", image or default_ray_image())
    return _object("ray.io/v1", "RayCluster", name or unique("ray"), queue, spec)


def ray_job(
    entrypoint: str = "python -c 'import ray; ray.init(); print(ray.cluster_resources())'",
    name: str | None = None,
    *,
    retries: int = 0,
    deadline: int | None = None,
    clean_up: bool | None = None,
    runtime_env: Mapping[str, Any] | None = None,
    queue: Any = None,
    **cluster: Any,
) -> Object:
    """A RayJob on a cluster of its own, which takes `ray_cluster`'s options and has no workers by default.

    With `clean_up` the cluster goes when the job ends. Kueue insists on that.

    >>> rayk8s.apply(build.ray_job("python -c 'print(1)'", retries=1, deadline=120)).wait()
    """
    cluster_spec = _cluster_spec(cluster)
    image = cluster.get("image") or default_ray_image()
    spec: Object = {
        "entrypoint": entrypoint,
        "backoffLimit": retries,
        "shutdownAfterJobFinishes": queue is not None if clean_up is None else clean_up,
        "rayClusterSpec": cluster_spec,
        # KubeRay's own submitter asks for half a core.
        "submitterPodTemplate": _pod("ray-job-submitter", image, "50m", None, 0, None, None),
    }
    spec["submitterPodTemplate"]["spec"]["restartPolicy"] = "Never"
    revise_auth(spec, tokens_work=True)
    if deadline is not None:
        spec["activeDeadlineSeconds"] = deadline
    if runtime_env:
        spec["runtimeEnvYAML"] = json.dumps(runtime_env)
    return _object("ray.io/v1", "RayJob", name or unique("job"), queue, spec)


def ray_service(
    import_path: str = "serve_app:app",
    name: str | None = None,
    *,
    code: str = _HELLO_SERVE,
    queue: Any = None,
    **cluster: Any,
) -> Object:
    """A RayService with one application. Its pods can import `code` as the module `serve_app`.

    >>> rayk8s.apply(build.ray_service("my_model:app", image="my/model:dev")).wait_ready()
    """
    cluster_spec = _cluster_spec(cluster | {"env": {"PYTHONPATH": "/rayk8s", **(cluster.get("env") or {})}})
    source = {"path": "serve_app.py", "fieldRef": {"fieldPath": "metadata.annotations['rayk8s.dev/code']"}}
    for group in ray_groups(cluster_spec):
        # An annotation carries the code, so that the service stays one object.
        group["template"].setdefault("metadata", {}).setdefault("annotations", {})["rayk8s.dev/code"] = code
        pod = group["template"]["spec"]
        pod["volumes"] = [{"name": "code", "downwardAPI": {"items": [dict(source)]}}]
        pod["containers"][0]["volumeMounts"] = [{"name": "code", "mountPath": "/rayk8s"}]
    applications = [{"name": "app", "import_path": import_path, "route_prefix": "/"}]
    spec = {"serveConfigV2": json.dumps({"applications": applications}), "rayClusterConfig": cluster_spec}
    return _object("ray.io/v1", "RayService", name or unique("serve"), queue, spec)


def job(
    command: Sequence[str] = ("true",),
    name: str | None = None,
    *,
    image: str | None = None,
    retries: int = 0,
    cpu: Amount = "100m",
    memory: Amount | None = None,
    gpus: int = 0,
    env: Mapping[str, str] | None = None,
    node_selector: Mapping[str, str] | None = None,
    queue: Any = None,
) -> Object:
    """A batch Job, by default on the Ray image.

    >>> rayk8s.apply(build.job(["python", "-c", "print(1)"])).wait()
    """
    if isinstance(command, str):
        raise BadInput(f"command is a list of words, such as ['sh', '-c', {command!r}]")
    pod = _pod("main", image or default_ray_image(), cpu, memory, gpus, env, node_selector)
    pod["spec"]["restartPolicy"] = "Never"
    pod["spec"]["containers"][0]["command"] = list(command)
    return _object(
        "batch/v1", "Job", name or unique("job"), queue, {"backoffLimit": retries, "template": pod}
    )


def appwrapper(*objects: Object, name: str | None = None, api: str = "v1beta2", queue: Any = None) -> Object:
    """An AppWrapper around `objects`: `v1beta2`, or MCAD's `v1beta1`. `Sandbox.wrap` picks by stack.

    >>> rayk8s.apply(build.appwrapper(build.ray_cluster(), queue=rayk8s.queue()))
    """
    if api not in _WRAPPER_APIS:
        raise BadInput(f"api is v1beta2 or v1beta1, not {api!r}")
    if not objects:
        raise BadInput("an AppWrapper needs at least one object to wrap")
    templates = copy.deepcopy(objects)
    for template in templates:
        # The wrapper is what queues; a queued part would be counted twice.
        queue = fields.mapping(template, "metadata.labels").pop(QUEUE_LABEL, None) or queue
    spec: Object = {"components": [{"template": template} for template in templates]}
    if api == "v1beta1":
        items = [{"replicas": 1, "custompodresources": demand(t), "generictemplate": t} for t in templates]
        spec = {"resources": {"GenericItems": items}}
    return _object(_WRAPPER_APIS[api], "AppWrapper", name or _name_of(templates[0]), queue, spec)


def unique(prefix: str) -> str:
    # Not `random`, which test runners seed alike in every worker.
    return f"{prefix}-{os.urandom(3).hex()}"


def _cluster_spec(options: Mapping[str, Any]) -> Object:
    spec: Object = ray_cluster(**{"workers": 0, **options})["spec"]
    if not options.get("workers"):
        del spec["workerGroupSpecs"]
    return spec


def _name_of(template: Object) -> str:
    return fields.text(template, "metadata.name") or unique("wrapper")


def _object(api_version: str, kind: str, name: str, queue: Any, spec: Object) -> Object:
    labels = {"labels": {QUEUE_LABEL: getattr(queue, "name", queue)}} if queue is not None else {}
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **labels}, "spec": spec}


def _amount(what: str, value: Amount) -> float:
    amount = fields.quantity(value)
    if amount is None or amount < 0:
        raise BadInput(f"{what} is a number or a quantity such as '250m' or '2Gi', not {value!r}")
    return amount


def as_quantity(what: str, value: Amount) -> str:
    _amount(what, value)
    return value if isinstance(value, str) else f"{value:.15g}"


def _pod(
    name: str,
    image: str,
    cpu: Amount,
    memory: Amount | None,
    gpus: int,
    env: Mapping[str, str] | None,
    node_selector: Mapping[str, str] | None,
) -> Object:
    cards = {GPU: as_quantity("gpus", gpus)} if gpus else {}
    asked, most = "256Mi", _HEAD_MEMORY_LIMIT if name == "ray-head" else _MEMORY_LIMIT
    if memory is not None:
        asked = most = as_quantity("memory", memory)
    requests, limits = {"cpu": as_quantity("cpu", cpu), "memory": asked}, {"memory": most}
    container: Object = {"name": name, "image": image, "imagePullPolicy": "IfNotPresent"}
    container["resources"] = {"requests": requests | cards, "limits": limits | cards}
    if env:
        container["env"] = [{"name": key, "value": str(value)} for key, value in env.items()]
    placement = {"nodeSelector": dict(node_selector)} if node_selector else {}
    return {"spec": {"containers": [container], "terminationGracePeriodSeconds": 1, **placement}}


def demand(template: Object) -> list[Object]:
    """MCAD counts only what a wrapper declares."""
    spec = fields.mapping(template, "spec")
    cluster = spec.get("rayClusterSpec") or spec.get("rayClusterConfig") or spec
    groups = ray_groups(cluster) if "headGroupSpec" in cluster else [spec]
    found = []
    for group in groups:
        replicas = fields.number(group, "replicas", default=fields.number(group, "parallelism", default=1))
        for container in fields.items(group, "template.spec.containers") or fields.items(group, "containers"):
            limits = fields.mapping(container, "resources.limits")
            requests = limits | fields.mapping(container, "resources.requests")
            found.append({"replicas": replicas, "requests": requests, "limits": requests | limits})
    return found
