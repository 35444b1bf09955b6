"""Objects as plain dicts, small enough for a 2-core runner, and named uniquely unless given a name."""

from __future__ import annotations

import copy
import json
import math
import os
import re
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NewType, Protocol, TypedDict, TypeVar, overload

from . import fields
from .errors import BadInput
from .fields import Object
from .model import PRIORITY_LABEL, QUEUE_LABEL
from .ray_images import default_ray_image as default_ray_image
from .ray_images import ray_groups as ray_groups
from .ray_images import replace_image as replace_image
from .ray_images import revise_auth

if TYPE_CHECKING:
    from typing_extensions import Unpack

__all__ = ["appwrapper", "job", "ray_cluster", "ray_job", "ray_service"]

# Each is a plain dict when the program runs. Its type tells a checker which handle `apply` gives.
ClusterManifest = NewType("ClusterManifest", dict[str, Any])
RayJobManifest = NewType("RayJobManifest", dict[str, Any])
ServiceManifest = NewType("ServiceManifest", dict[str, Any])
JobManifest = NewType("JobManifest", dict[str, Any])
Built = TypeVar("Built", ClusterManifest, RayJobManifest, ServiceManifest, JobManifest)

Amount = float | str
WrapperApi = Literal["v1beta2", "v1beta1"]
#: A number, or the name of a WorkloadPriorityClass of the user's own.
Priority = int | str
GPU = "nvidia.com/gpu"
#: A limit takes no room on a node. A head runs a dashboard too, and KubeRay's samples give it this much.
_MEMORY_LIMIT, _HEAD_MEMORY_LIMIT = "3Gi", "5Gi"
_WRAPPER_APIS = {"v1beta2": "workload.codeflare.dev/v1beta2", "v1beta1": "workload.codeflare.dev/v1beta1"}
_OUR_PRIORITY = "rayk8s-priority-"
_HELLO_SERVE = """\
from ray import serve

@serve.deployment(ray_actor_options={"num_cpus": 0})
def hello(request):
    return "hello"

app = hello.bind()
"""


class Named(Protocol):
    """A handle, plain or awaited."""

    @property
    def name(self) -> str: ...


class ClusterOptions(TypedDict, total=False):
    """What `ray_job` and `ray_service` pass on to `ray_cluster`."""

    workers: int
    max_workers: int | None
    cpu: Amount
    memory: Amount | None
    gpus: int
    resources: Mapping[str, Amount] | None
    image: str | None
    env: Mapping[str, str] | None
    node_selector: Mapping[str, str] | None
    token_auth: bool


def ray_cluster(
    name: str | None = None,
    *,
    workers: int = 1,
    max_workers: int | None = None,
    cpu: Amount = "100m",
    memory: Amount | None = None,
    gpus: int = 0,
    resources: Mapping[str, Amount] | None = None,
    image: str | None = None,
    env: Mapping[str, str] | None = None,
    node_selector: Mapping[str, str] | None = None,
    token_auth: bool = False,
    queue: Named | str | None = None,
    priority: Priority | None = None,
) -> ClusterManifest:
    """A RayCluster with one group of workers.

    Args:
        name: By default, one that is unique.
        workers: How many it starts with.
        max_workers: Turns on Ray's autoscaler, which keeps from `workers` to this many.
        cpu, memory: For each pod.
        gpus: For each worker.
        resources: Extended resources for each worker, such as {"google.com/tpu": 4}.
        image: By default, Ray's own.
        env, node_selector: For each pod.
        token_auth: Its dashboard and Ray's client ask for a token.
        queue: A LocalQueue, or its name.
        priority: Its priority in that queue: a number, or the name of your own WorkloadPriorityClass.

    Raises:
        BadInput: A number or quantity cannot be used.

    >>> rayk8s.apply(build.ray_cluster(workers=2, gpus=1, queue=rayk8s.queue(gpus=2)))
    """
    if not isinstance(workers, int) or workers < 0:
        raise BadInput(f"workers must be a whole number that is not negative, not {workers!r}")

    def group(container: str, devices: Mapping[str, str]) -> Object:
        pod = _pod(container, "", cpu, memory, devices, env, node_selector)
        # Ray would otherwise size itself by the whole machine.
        start = {"num-cpus": str(max(1, math.ceil(_amount("cpu", cpu)))), "object-store-memory": "100000000"}
        return {"rayStartParams": start, "template": pod}

    counts = {"groupName": "workers", "replicas": workers, "minReplicas": 0, "maxReplicas": max(workers, 100)}
    spec: Object = {
        "headGroupSpec": group("ray-head", {}),
        "workerGroupSpecs": [counts | group("ray-worker", _devices(gpus, resources))],
    }
    spec["headGroupSpec"]["rayStartParams"]["dashboard-host"] = "0.0.0.0"
    if max_workers is not None:
        _autoscale(spec, workers, max_workers)
    if token_auth:
        spec["authOptions"] = {"mode": "token"}
    replace_image(spec, "", image or default_ray_image())
    return ClusterManifest(_object("ray.io/v1", "RayCluster", name or unique("ray"), spec, queue, priority))


def ray_job(
    entrypoint: str = "python -c 'import ray; ray.init(); print(ray.cluster_resources())'",
    name: str | None = None,
    *,
    retries: int = 0,
    deadline: int | None = None,
    clean_up: bool | None = None,
    runtime_env: Mapping[str, Any] | None = None,
    queue: Named | str | None = None,
    priority: Priority | None = None,
    **cluster: Unpack[ClusterOptions],
) -> RayJobManifest:
    """A RayJob on a cluster of its own.

    Args:
        entrypoint: Ray hands it to a shell on the head.
        name, queue, priority: As for `ray_cluster`.
        retries: How often KubeRay runs it again after a failure, each time on a new cluster.
        deadline: Seconds after which KubeRay fails it.
        clean_up: The cluster goes when the job ends. That is the default in a queue, where Kueue insists.
        runtime_env: Ray's own.
        cluster: The other options of `ray_cluster`. It has no workers by default.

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
        "submitterPodTemplate": _pod("ray-job-submitter", image, "50m", None, {}, None, None),
    }
    spec["submitterPodTemplate"]["spec"]["restartPolicy"] = "Never"
    revise_auth(spec, tokens_work=True)
    if deadline is not None:
        spec["activeDeadlineSeconds"] = deadline
    if runtime_env:
        spec["runtimeEnvYAML"] = json.dumps(runtime_env)
    return RayJobManifest(_object("ray.io/v1", "RayJob", name or unique("job"), spec, queue, priority))


def ray_service(
    import_path: str = "serve_app:app",
    name: str | None = None,
    *,
    code: str = _HELLO_SERVE,
    queue: Named | str | None = None,
    priority: Priority | None = None,
    **cluster: Unpack[ClusterOptions],
) -> ServiceManifest:
    """A RayService with one application, called "app".

    Args:
        import_path: Where Serve finds the application.
        name, queue, priority: As for `ray_cluster`.
        code: Python text that its pods can import as the module `serve_app`. By default it answers "hello".
        cluster: The other options of `ray_cluster`. It has no workers by default.

    >>> rayk8s.apply(build.ray_service("my_model:app", image="my/model:dev")).wait_ready()
    """
    cluster_spec = _cluster_spec({**cluster, "env": {"PYTHONPATH": "/rayk8s", **(cluster.get("env") or {})}})
    source = {"path": "serve_app.py", "fieldRef": {"fieldPath": "metadata.annotations['rayk8s.dev/code']"}}
    for group in ray_groups(cluster_spec):
        # An annotation carries the code, so that the service stays one object.
        group["template"].setdefault("metadata", {}).setdefault("annotations", {})["rayk8s.dev/code"] = code
        pod = group["template"]["spec"]
        pod["volumes"] = [{"name": "code", "downwardAPI": {"items": [dict(source)]}}]
        pod["containers"][0]["volumeMounts"] = [{"name": "code", "mountPath": "/rayk8s"}]
    applications = [{"name": "app", "import_path": import_path, "route_prefix": "/"}]
    spec = {"serveConfigV2": json.dumps({"applications": applications}), "rayClusterConfig": cluster_spec}
    return ServiceManifest(_object("ray.io/v1", "RayService", name or unique("serve"), spec, queue, priority))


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
    if isinstance(command, str):
        raise BadInput(f"command is a list of words, such as ['sh', '-c', {command!r}]")
    pod = _pod(
        "main", image or default_ray_image(), cpu, memory, _devices(gpus, resources), env, node_selector
    )
    pod["spec"]["restartPolicy"] = "Never"
    pod["spec"]["containers"][0]["command"] = list(command)
    spec = {"backoffLimit": retries, "template": pod}
    return JobManifest(_object("batch/v1", "Job", name or unique("job"), spec, queue, priority))


class _WrapperOptions(TypedDict, total=False):
    name: str | None
    api: WrapperApi
    queue: Named | str | None
    priority: Priority | None


# A wrapper around one cluster, job or service gives that one's handle.
@overload
def appwrapper(only: Built, /, **options: Unpack[_WrapperOptions]) -> Built: ...
@overload
def appwrapper(*objects: Object, **options: Unpack[_WrapperOptions]) -> Object: ...
def appwrapper(
    *objects: Object,
    name: str | None = None,
    api: WrapperApi = "v1beta2",
    queue: Named | str | None = None,
    priority: Priority | None = None,
) -> Object:
    """An AppWrapper around `objects`. `Sandbox.wrap` makes the one that the stack wants.

    Args:
        objects: The manifests to wrap, which are left unchanged.
        name: By default, that of the first.
        api: "v1beta2", or MCAD's "v1beta1".
        queue, priority: As for `ray_cluster`. The wrapper takes over those of the objects.

    >>> rayk8s.apply(build.appwrapper(build.ray_cluster(), queue=rayk8s.queue()))
    """
    if api not in _WRAPPER_APIS:
        raise BadInput(f"api is v1beta2 or v1beta1, not {api!r}")
    if not objects:
        raise BadInput("an AppWrapper needs at least one object to wrap")
    templates = copy.deepcopy(objects)
    for template in templates:
        # The wrapper is what queues; a queued part would be counted twice.
        labels = fields.mapping(template, "metadata.labels")
        queue = labels.pop(QUEUE_LABEL, None) or queue
        own_priority = labels.pop(PRIORITY_LABEL, None)
        if priority is None:
            priority = own_priority
    spec: Object = {"components": [{"template": template} for template in templates]}
    if api == "v1beta1":
        spec, priority = _mcad_spec(templates, priority), None
    return _object(_WRAPPER_APIS[api], "AppWrapper", name or _name_of(templates[0]), spec, queue, priority)


def priority_class(priority: Priority) -> str:
    """The name of its WorkloadPriorityClass. For a number, `apply` makes that class."""
    if isinstance(priority, str):
        return priority
    if isinstance(priority, bool) or not isinstance(priority, int) or not -(2**31) <= priority < 2**31:
        raise BadInput(f"priority is a 32-bit whole number or the name of a class, not {priority!r}")
    return f"{_OUR_PRIORITY}{priority}"


def priority_in(class_name: str) -> int | None:
    """The number behind a name from `priority_class`; None for a class of the user's own."""
    match = re.fullmatch(rf"{_OUR_PRIORITY}(-?\d+)", class_name)
    return int(match[1]) if match else None


def unique(prefix: str) -> str:
    # Not `random`, which test runners seed alike in every worker.
    return f"{prefix}-{os.urandom(3).hex()}"


def _cluster_spec(options: Mapping[str, Any]) -> Object:
    spec: Object = ray_cluster(**{"workers": 0, **options})["spec"]
    if not options.get("workers") and not options.get("max_workers"):
        del spec["workerGroupSpecs"]
    return spec


def _autoscale(spec: Object, least: int, most: int) -> None:
    if not isinstance(most, int) or most < least:
        raise BadInput(f"max_workers must be a whole number of at least {least}, not {most!r}")
    spec["workerGroupSpecs"][0] |= {"minReplicas": least, "maxReplicas": most}
    spec["enableInTreeAutoscaling"] = True
    # KubeRay's own autoscaler asks for half a core, and keeps an idle worker for a minute.
    room = {"requests": {"cpu": "50m", "memory": "128Mi"}, "limits": {"memory": "1Gi"}}
    spec["autoscalerOptions"] = {"idleTimeoutSeconds": 10, "resources": room}


def _mcad_spec(templates: Sequence[Object], priority: Priority | None) -> Object:
    items = []
    for template in templates:
        item = {"replicas": 1, "custompodresources": demand(template), "generictemplate": template}
        if (template.get("apiVersion"), template.get("kind")) == ("batch/v1", "Job"):
            # Without the name of this condition, MCAD says Running for ever.
            item["completionstatus"] = "Complete"
        items.append(item)
    spec: Object = {"resources": {"GenericItems": items}}
    if priority is not None:
        spec["priority"] = priority_in(priority_class(priority))
        if spec["priority"] is None:
            raise BadInput(f"MCAD takes a number for a priority, not the class {priority!r}")
    return spec


def _name_of(template: Object) -> str:
    return fields.text(template, "metadata.name") or unique("wrapper")


def _object(
    api_version: str, kind: str, name: str, spec: Object, queue: Named | str | None, priority: Priority | None
) -> Object:
    labels = {}
    if queue is not None:
        labels[QUEUE_LABEL] = getattr(queue, "name", queue)
    if priority is not None:
        labels[PRIORITY_LABEL] = priority_class(priority)
    metadata = {"name": name, "labels": labels} if labels else {"name": name}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}


def as_quantities(amounts: Mapping[str, Amount] | None) -> dict[str, str]:
    return {name: as_quantity(name, amount) for name, amount in (amounts or {}).items()}


def _devices(gpus: int, resources: Mapping[str, Amount] | None) -> dict[str, str]:
    devices = as_quantities(resources)
    if gpus:
        devices[GPU] = as_quantity("gpus", gpus)
    return devices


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
    devices: Mapping[str, str],
    env: Mapping[str, str] | None,
    node_selector: Mapping[str, str] | None,
) -> Object:
    asked, most = "256Mi", _HEAD_MEMORY_LIMIT if name == "ray-head" else _MEMORY_LIMIT
    if memory is not None:
        asked = most = as_quantity("memory", memory)
    requests, limits = {"cpu": as_quantity("cpu", cpu), "memory": asked}, {"memory": most}
    container: Object = {"name": name, "image": image, "imagePullPolicy": "IfNotPresent"}
    container["resources"] = {"requests": {**requests, **devices}, "limits": {**limits, **devices}}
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
