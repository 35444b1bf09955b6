"""The handles on what is meant to finish: a batch Job or its like, a RayJob, and a job submitted to Ray."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from .. import build, fields
from ..errors import BadInput, Rayk8sError, Rejected, SetupError, WaitFailed
from ..fields import Object
from ..health.digest import plain
from ..health.entry import Entry
from ..health.ranks import rank_of
from ..health.replicas import is_up
from ..health.rules.submission import SUBMISSION
from ..kube import deadline
from ..model import RAY_CLUSTER, History, Key, PodFailure, Verdict
from ..ray.jobs import JobApi
from ..suppressing import logged
from ..waiting.polling import Poller
from . import scripting, waits
from .dashboard import job_api
from .patching import Patch
from .resource import GoalOrPredicate, Pod, Resource, Self
from .scope import Scope
from .scripting import as_log

if TYPE_CHECKING:
    from typing_extensions import Unpack

JobT = TypeVar("JobT", bound="Job")
#: How long an operator may take to act on a scripted end.
_NOTICE_TIMEOUT = 30
_POLL_EVERY = 0.25
_ENDED = ("SUCCEEDED", "FAILED", "STOPPED")


class Job(Resource):
    """A handle on a workload that is meant to finish. It counts as "ready" once it runs.

    Example:
        >>> job = rayk8s.apply(build.job()).wait()
    """

    def wait(self: Self, goal: GoalOrPredicate = "succeeded", **options: Unpack[waits.WaitOptions]) -> Self:
        """Wait until the job has succeeded, or for another goal.

        Args:
            goal: A goal or a predicate, as for `Resource.wait`.
            options: The keyword arguments of `Resource.wait`, such as `timeout`.

        Raises:
            WorkloadError: The target, or something under it, has failed.
            WorkloadBlocked: Its environment holds it back, for example because no node has room.
            WaitTimeout: Time ran out.
            NeedsContainers: The job's pods are simulated, and the test has not called `finish` or `fail`.

        Example:
            >>> job.wait(timeout=300)
        """
        return Resource.wait(self, goal, **options)

    def logs(self) -> str:
        """Read the logs of the job's pods, oldest pod first.

        Example:
            >>> assert "accuracy" in job.wait().logs()
        """
        return "".join(pod.logs() for pod in self.pods())

    def stop(self: Self) -> Self:
        """Stop the job. A Kubernetes job is suspended, which ends its pods. A Ray job's driver is stopped.

        Raises:
            Rejected: The API server or Ray refused the request.

        Example:
            >>> job.wait_ready().stop()
        """
        return self.patch({"spec": {"suspend": True}})

    def finish(
        self: JobT, exit_code: int = 0, *, log: str | Sequence[str] = "", timeout: float | None = 600
    ) -> JobT:
        """Wait until the job runs, and make its simulated pods exit.

        Args:
            exit_code: A number from 0 to 255.
            log: What it printed, as text or as a list of lines.
            timeout: Seconds to wait for the job to run. An AppWrapper takes minutes to retry a failed job.

        Raises:
            SetupError: The platform's pods are real, so they cannot be scripted.
            BadInput: The job has already ended.

        Example:
            >>> job.finish(1, log="first try").finish(0).wait()
        """
        for pod in self._running_pods("finish()", timeout):
            pod.finish(exit_code, log=log)
        return self

    def fail(self: JobT, reason: str, *, log: str | Sequence[str] = "", timeout: float | None = 600) -> JobT:
        """Wait until the job runs, and make its oldest simulated pod fail.

        Args:
            reason: One of the reasons that `Pod.fail` takes.
            log: What it printed, as text or as a list of lines.
            timeout: Seconds to wait for the job to run. An AppWrapper takes minutes to retry a failed job.

        Raises:
            SetupError: The platform's pods are real, so they cannot be scripted.
            BadInput: The job has already ended, or the reason is unknown.

        Example:
            >>> job.fail("OOMKilled").wait("failed")
        """
        self._running_pods("fail()", timeout)[0].fail(cast(PodFailure, reason), log=log)
        return self

    def _running_pods(self, action: str, timeout: float | None) -> list[Pod]:
        self._scope.simulator(action)
        self.wait_ready(idle_period=0, timeout=timeout)
        running = [pod for pod in self._pods_in(self._scope.last_seen(self._top).tree) if is_up(pod)]
        if not running:
            raise BadInput(f"{self.key} has already ended")
        return [Pod(self._scope, pod.object) for pod in running]

    def _counts(self, pod: Entry) -> bool:
        return not pod.terminating


class BatchJob(Job):
    """A handle on any job that is not Ray's, such as a batch Job, a TrainJob or a PyTorchJob.

    It can fail only in the ways that a pod can.

    Example:
        >>> job = rayk8s.apply(build.train_job(nodes=2))
    """

    def logs(self, rank: int | None = None) -> str:
        """Read the logs of the job's pods, oldest pod first.

        Args:
            rank: Read only this node of a training job, or this index of an indexed Job.

        Raises:
            BadInput: No pod has that rank.

        Example:
            >>> assert "loss" in job.logs(rank=0)
        """
        return "".join(pod.logs() for pod in self._of_rank(self.pods(), rank))

    def finish(
        self,
        exit_code: int = 0,
        *,
        log: str | Sequence[str] = "",
        timeout: float | None = 600,
        rank: int | None = None,
    ) -> BatchJob:
        """Wait until the job runs, and make its simulated pods exit.

        Args:
            exit_code: A number from 0 to 255.
            log: What it printed, as text or as a list of lines.
            timeout: Seconds to wait for the job to run. An AppWrapper takes minutes to retry a failed job.
            rank: Make only this node of a training job, or this index of an indexed Job, exit.

        Raises:
            SetupError: The platform's pods are real, so they cannot be scripted.
            BadInput: The job has already ended, or no running pod has that rank.

        Example:
            >>> job.finish(1, rank=1, log="ValueError: the shard is corrupt")
        """
        pods = self._of_rank(self._running_pods("finish()", timeout), rank)
        # Rank 0 goes last, since an operator may end the others as soon as that has succeeded.
        for pod in sorted(pods, key=lambda pod: rank_of(pod.last_seen) == 0):
            pod.finish(exit_code, log=log)
        return self

    def fail(  # type: ignore[override]
        self,
        reason: PodFailure,
        *,
        log: str | Sequence[str] = "",
        timeout: float | None = 600,
        rank: int | None = None,
    ) -> BatchJob:
        """Wait until the job runs, and make one of its simulated pods fail.

        Args:
            reason: "CrashLoopBackOff", "OOMKilled", "ImagePullBackOff" or "Evicted".
            log: What it printed, as text or as a list of lines.
            timeout: Seconds to wait for the job to run. An AppWrapper takes minutes to retry a failed job.
            rank: The node or index that fails. By default the oldest pod does.

        Raises:
            SetupError: The platform's pods are real, so they cannot be scripted.
            BadInput: The job has already ended, or no running pod has that rank.

        Example:
            >>> job.fail("OOMKilled", rank=1)
        """
        self._of_rank(self._running_pods("fail()", timeout), rank)[0].fail(reason, log=log)
        return self

    def _of_rank(self, pods: list[Pod], rank: int | None) -> list[Pod]:
        if rank is None:
            return pods
        chosen = [pod for pod in pods if rank_of(pod.last_seen) == rank]
        if not chosen:
            ranks = sorted({rank_of(pod.last_seen) for pod in pods} - {None}, key=str)
            known = f"it has {', '.join(map(str, ranks))}" if ranks else "none of its pods has a rank"
            raise BadInput(f"{self.key} has no pod of rank {rank!r}; {known}")
        return chosen


class _Attempt(NamedTuple):
    """Where one run of a RayJob stands."""

    id: str
    job: str
    deployment: str

    @classmethod
    def of(cls, obj: Object | None) -> _Attempt:
        return cls(
            *(fields.text(obj, "status", name) for name in ("jobId", "jobStatus", "jobDeploymentStatus"))
        )

    @property
    def is_running(self) -> bool:
        return (self.job, self.deployment) == ("RUNNING", "Running")

    @property
    def is_over(self) -> bool:
        return self.deployment in ("Complete", "Failed")


class RayJob(Job):
    """A handle on a RayJob, which may be inside an AppWrapper.

    Example:
        >>> job = rayk8s.apply(build.ray_job("python -c 'print(1)'"))
    """

    def logs(self) -> str:
        """Read the driver's output. Once the cluster has gone, this is what the submitter pod relayed.

        Example:
            >>> assert "accuracy" in job.wait().logs()
        """
        obj = self.object
        id = _Attempt.of(obj).id
        if self._scope.is_simulated:
            return str(self._scope.simulator("logs()").ask("job-log", namespace=self.namespace, id=id)["log"])
        with logged(f"ask the head of {self.key} for its log", Rayk8sError):
            return plain(self._api(obj).logs(id))
        submitters = [
            pod
            for pod in self.pods()
            if not fields.text(pod.last_seen, "metadata.labels", "ray.io/node-type")
        ]
        relayed = "".join(pod.logs() for pod in submitters)
        return plain(relayed or fields.text(obj, "status.message"))

    def stop(self) -> RayJob:
        """Ask Ray to stop the driver.

        Raises:
            SetupError: The job's cluster has no head that is up.

        Example:
            >>> job.wait_ready().stop()
        """
        if self._scope.is_simulated:
            return self._end("stop()", "STOPPED", "Job was intentionally stopped.", "", 600)
        obj = self.object
        self._scope.written(obj)
        self._api(obj).stop(_Attempt.of(obj).id)
        return self

    def finish(
        self, exit_code: int = 0, *, log: str | Sequence[str] = "", timeout: float | None = 600
    ) -> RayJob:
        """Wait until the job runs, and make its simulated driver exit. KubeRay does the rest.

        Args:
            exit_code: The driver's exit code. Anything but 0 fails the job.
            log: What it printed, as text or as a list of lines.
            timeout: Seconds to wait for the job to run. An AppWrapper takes minutes to retry a failed job.

        Raises:
            SetupError: The pods are real, or KubeRay did not notice the end.

        Example:
            >>> job.finish(log="accuracy 0.97").wait()
        """
        if exit_code:
            message = f"Job entrypoint command failed with exit code {exit_code}"
            return self._end("finish()", "FAILED", message, log, timeout)
        return self._end("finish()", "SUCCEEDED", "Job finished successfully.", log, timeout)

    def fail(self, reason: str, *, log: str | Sequence[str] = "", timeout: float | None = 600) -> RayJob:
        """Wait until the job runs, and make its simulated driver fail.

        Args:
            reason: Any text. It becomes the RayJob's message.
            log: What it printed, as text or as a list of lines.
            timeout: Seconds to wait for the job to run. An AppWrapper takes minutes to retry a failed job.

        Raises:
            SetupError: The pods are real, or KubeRay did not notice the end.

        Example:
            >>> job.fail("CUDA out of memory").wait("failed")
        """
        return self._end("fail()", "FAILED", reason, log, timeout)

    def _can_be_ended(self, obj: Object) -> bool:
        """One that is over for good counts, so that the simulator can say so."""
        attempt = _Attempt.of(obj)
        will_be_retried = self.wrapper and self._scope.last_seen(self._top).verdict.state == "waiting"
        return attempt.is_running or (attempt.is_over and not will_be_retried)

    def _end(
        self, action: str, status: str, message: str, log: str | Sequence[str], timeout: float | None
    ) -> RayJob:
        scope, simulator = self._scope, self._scope.simulator(action)
        running = _Attempt.of(self.wait(self._can_be_ended, timeout=timeout).object)
        scope.written(self._last)
        simulator.ask(
            "job", namespace=self.namespace, id=running.id, status=status, message=message, log=as_log(log)
        )
        scripting.poke(scope, self.key)

        def has_moved_on() -> bool:
            return _Attempt.of(scope.last_seen(self.key).object) != running

        if not scope.sleep_until(has_moved_on, _NOTICE_TIMEOUT):
            raise SetupError(f"KubeRay has not noticed the end of {self.key}, which is {self.status()}")
        return self

    def _api(self, obj: Object) -> JobApi:
        cluster = Key(RAY_CLUSTER, self.namespace, fields.text(obj, "status.rayClusterName"))
        head = self._scope.live_head(cluster)
        if not head:
            raise SetupError(f"{self.key} has no head that is up")
        return job_api(self._scope, head)


class SubmittedJob(Job):
    """A job from `Cluster.submit`. No Kubernetes object stands for it, so `object` is Ray's job info."""

    def __init__(self, scope: Scope, api: JobApi, id: str, cluster: Resource, pods: list[Object]) -> None:
        self._submission = {
            "apiVersion": f"{SUBMISSION.group}/v1",
            "kind": SUBMISSION.name,
            "metadata": {"name": id, "namespace": scope.namespace},
            "spec": {"cluster": cluster.name, "pods": pods},
        }
        super().__init__(scope, self._submission)
        self._api = api
        self._cluster = cluster
        self._info: Object = {}
        self._history = History()

    @property
    def object(self) -> Object:
        if self._info.get("status") not in _ENDED:
            self._info = self._api.info(self.name)
        return dict(self._info)

    @property
    def last_seen(self) -> Object:
        return dict(self._info)

    @property
    def history(self) -> History:
        return self._history

    def status(self) -> Verdict:
        with self._scope.tolerating([self.key], read_at_end=False), self._followed():
            return super().status()

    def pods(self, role: str | None = None, *, fresh: bool = True) -> list[Pod]:
        return self._cluster.pods(role, fresh=fresh)

    def logs(self) -> str:
        return plain(self._api.logs(self.name))

    def stop(self) -> SubmittedJob:
        self._api.stop(self.name)
        return self

    def delete(self: Self) -> Self:
        raise BadInput("a submitted job goes with its cluster; stop() ends it")

    def patch(self: Self, patch: Patch) -> Self:
        raise BadInput("a submitted job cannot be changed")

    def patch_status(self: Self, patch: Patch) -> Self:
        raise BadInput("a submitted job cannot be changed")

    def children(self, kind: str | None = None) -> list[Any]:
        return []

    @property
    def workload(self) -> Resource:
        return self._cluster.workload

    def _wait(self, goal: GoalOrPredicate, **options: Any) -> None:
        try:
            with waits.ending_within(options["timeout"], f"{self.key} was not read"), self._followed():
                super()._wait(_on_job_info(goal) if callable(goal) else goal, **options)
        except WaitFailed as failure:
            if failure.reason == "AppFailed":
                # Ray's message holds only the last few lines.
                with deadline.afresh(5), logged(f"read the log of {self.key}", Rayk8sError):
                    failure.logs = self._scope.redactor.text(self.logs())
            raise

    @contextlib.contextmanager
    def _followed(self) -> Iterator[None]:
        metadata = {"name": self.name, "namespace": self.namespace, "uid": build.unique(self.name)}

        def read() -> list[Object]:
            return [self._submission | {"metadata": metadata, "status": self._status()}]

        with Poller(self._scope.store, self.namespace, self.name, read).running(_POLL_EVERY):
            try:
                yield
            finally:
                self._history = History(change for change in super().history if change.reason != "Deleted")

    def _status(self) -> Object:
        """An earlier answer never stands in for one that did not come."""
        try:
            info = self.object
        except Rayk8sError as error:
            is_refused = isinstance(error, Rejected) and error.status in (401, 403, 404)
            return {"unreadable": self._scope.redactor.text(str(error)), "refused": is_refused}
        return {name: info.get(name) for name in ("status", "message", "error_type", "driver_exit_code")}


def _on_job_info(predicate: Callable[[Object], object]) -> GoalOrPredicate:
    return lambda obj: "unreadable" not in obj["status"] and predicate(obj["status"])
