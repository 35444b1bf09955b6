"""The handle on a Ray cluster."""

from __future__ import annotations

import copy
import os
import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from .. import build, fields
from ..errors import BadInput, SetupError
from ..fields import Object
from ..health.entry import Entry
from ..health.rules.wrappers import wrapped_templates
from ..kube.channels import Forward
from ..model import QUEUE_LABEL
from ..ray.jobs import JobApi
from .applying import apply
from .dashboard import DASHBOARD_PORT, job_api
from .job import Job, SubmittedJob
from .resource import Pod, Resource


class Cluster(Resource):
    """A RayCluster, by itself or in its `wrapper`."""

    _needs_pods = True
    #: The codeflare-sdk object, for a cluster from `Sandbox.sdk_cluster`.
    sdk: Any = None
    _dashboard: tuple[str, JobApi] | None = None

    @property
    def head(self) -> Pod:
        self._scope.refresh(self._top)
        return Pod(self._scope, self._head().object)

    def scale(self, workers: int, group: str | None = None) -> Cluster:
        """Set a worker group's size. A queued or wrapped cluster is deleted and created again.

        >>> cluster.scale(3).wait_ready()
        """
        if isinstance(workers, bool) or not isinstance(workers, int) or workers < 0:
            raise BadInput(f"workers must be a whole number that is not negative, not {workers!r}")
        live = (self.wrapper or self).object
        if not self.wrapper and QUEUE_LABEL not in fields.mapping(live, "metadata.labels"):
            index, sizes = self._resize(live, workers, group)
            path = f"/spec/workerGroupSpecs/{index}"
            return self.patch(
                [{"op": "add", "path": f"{path}/{name}", "value": n} for name, n in sizes.items()]
            )
        uid, manifest = self._scope.applied.get(self._top, ("", live))
        manifest = copy.deepcopy(manifest) if uid == live["metadata"]["uid"] else _as_new(live)
        inner = next(
            (each for each in wrapped_templates(manifest) if each.get("kind") == self.kind), manifest
        )
        index, sizes = self._resize(inner, workers, group)
        inner["spec"]["workerGroupSpecs"][index] |= sizes
        for item in fields.items(manifest, "spec.resources.GenericItems"):
            if item.get("generictemplate") is inner:
                item["custompodresources"] = build.demand(inner)
        for component in fields.items(manifest, "spec.components"):
            # The controller works them out again for the kinds that it knows.
            if component.get("template") is inner:
                component.pop("podSets", None)
        apply(self._scope, manifest, force=False, recreate=True)
        return self

    def forward(self, port: int = DASHBOARD_PORT) -> Forward:
        """Open a free loopback port that leads to the head: 8265 is the dashboard, 10001 Ray's client."""
        self._scope.need_containers("forward a port")
        return self.head.forward(port)

    def submit(
        self,
        entrypoint: str | Sequence[str],
        *,
        working_dir: str | os.PathLike[str] | None = None,
        env: Mapping[str, str] | None = None,
        runtime_env: Mapping[str, Any] | None = None,
    ) -> Job:
        """Start a Ray job. Ray hands a string to a shell on the head; a list is quoted word by word."""
        self._scope.need_containers(
            "run a Ray job", "To script one, apply build.ray_job() and call .finish(), or: "
        )
        environment = dict(runtime_env or {})
        if working_dir is not None:
            environment["working_dir"] = os.fspath(working_dir)
        if env:
            environment["env_vars"] = {
                **environment.get("env_vars", {}),
                **{k: str(v) for k, v in env.items()},
            }
        self._scope.redactor.learn(
            [{"name": k, "value": v} for k, v in environment.get("env_vars", {}).items()]
        )
        self.wait_ready(idle_period=0)
        head = self._head()
        if not self._dashboard or self._dashboard[0] != head.uid:
            self._dashboard = head.uid, job_api(self._scope, head)
        # An autoscaler removes idle workers by design.
        autoscaled = fields.dig(self.object, "spec.enableInTreeAutoscaling")
        pods = [_mark(pod) for pod in ([head] if autoscaled else self._pods(None))]
        id, api = build.unique("job"), self._dashboard[1]
        api.submit(id, entrypoint if isinstance(entrypoint, str) else shlex.join(entrypoint), environment)
        return SubmittedJob(self._scope, api, id, self, pods)

    def run(self, /, entrypoint: str | Sequence[str], *, timeout: float | None = 600, **options: Any) -> Job:
        """Like `submit`, and raise unless the job succeeds.

        >>> assert "accuracy" in cluster.run("python train.py", working_dir="jobs").logs()
        """
        return self.submit(entrypoint, **options).wait(timeout=timeout)

    def _head(self) -> Entry:
        if not (heads := self._pods("head")):
            raise SetupError(f"{self._key} has no head pod now; call wait_ready() first")
        return heads[-1]

    def _resize(self, obj: Object, workers: int, name: str | None) -> tuple[int, dict[str, int]]:
        groups = fields.items(obj, "spec.workerGroupSpecs")
        names = [fields.text(group, "groupName") for group in groups]
        if name not in names and (name is not None or len(names) != 1):
            raise BadInput(
                f"say which worker group of {self._key} to scale; it has: {', '.join(names) or 'none'}"
            )
        index = names.index(name) if name else 0
        # KubeRay would silently hold the size within the old bounds.
        least = min(workers, fields.number(groups[index], "minReplicas"))
        most = max(workers, fields.number(groups[index], "maxReplicas", default=workers))
        return index, {"replicas": workers, "minReplicas": least, "maxReplicas": most}


def _mark(pod: Entry) -> Object:
    main = pod.items("spec.containers")[0]["name"]
    restarts = [
        each["restartCount"] for each in pod.items("status.containerStatuses") if each["name"] == main
    ]
    return {"name": pod.name, "uid": pod.uid, "restarts": sum(restarts)}


def _as_new(live: Object) -> Object:
    """An object that someone else applied, without what its queue has added since."""
    live["spec"].pop("suspend", None)
    live["metadata"].pop("finalizers", None)
    for component in fields.items(live, "spec.components"):
        component.pop("podSetInfos", None)
    for group in build.ray_groups(live["spec"]):
        for part in ("labels", "annotations"):
            marks = fields.mapping(group, "template.metadata", part)
            for name in [name for name in marks if name.startswith("kueue.x-k8s.io/")]:
                del marks[name]
    return live
