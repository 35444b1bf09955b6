"""The values that pass between the layers: identities, verdicts and their history."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, get_args

from .fields import Object, text

State = Literal["ready", "waiting", "blocked", "error"]
SEVERITY: dict[str, int] = {"ready": 0, "waiting": 1, "blocked": 2, "error": 3}
Goal = Literal["ready", "succeeded", "failed", "queued", "suspended", "deleted"]
GOALS: tuple[Goal, ...] = get_args(Goal)
#: How a simulated pod can be made to fail.
PodFailure = Literal["CrashLoopBackOff", "OOMKilled", "ImagePullBackOff", "Evicted"]
#: Where simulated pods can be held on their way up.
Stage = Literal["pull", "init", "readiness"]

# "failing": the failure is certain but the object has not said so yet.
# "dormant": nothing will happen to the object until another one uses it.
Phase = Literal["", "queued", "suspended", "succeeded", "failing", "failed", "dormant"]

QUEUE_LABEL = "kueue.x-k8s.io/queue-name"
PRIORITY_LABEL = "kueue.x-k8s.io/priority-class"


class Kind(NamedTuple):
    """A kind in its API group. The core group is the empty string."""

    group: str
    name: str


POD = Kind("", "Pod")
NODE = Kind("", "Node")
EVENT = Kind("", "Event")
SECRET = Kind("", "Secret")
NAMESPACE = Kind("", "Namespace")
DEPLOYMENT = Kind("apps", "Deployment")
RAY_CLUSTER = Kind("ray.io", "RayCluster")
WORKLOAD = Kind("kueue.x-k8s.io", "Workload")
CRD = Kind("apiextensions.k8s.io", "CustomResourceDefinition")


def kind_of(obj: Object) -> Kind:
    """The kind of an object, or of a reference with `apiVersion` and `kind`."""
    return Kind(text(obj, "apiVersion").rpartition("/")[0], text(obj, "kind"))


_SHORT_NAMES = {"po": "pod", "deploy": "deployment", "rs": "replicaset", "sts": "statefulset"}
_SHORT_NAMES |= {"ds": "daemonset", "pvc": "persistentvolumeclaim", "csv": "clusterserviceversion"}
_SHORT_NAMES |= {"crd": "customresourcedefinition", "aw": "appwrapper", "sub": "subscription"}


def names_kind(word: str, kind: Kind) -> bool:
    """Whether `word` is how kubectl lets one write this kind: any case, plural, short, or with `.group`."""
    word, _, group = word.lower().partition(".")
    name = kind.name.lower()
    forms = (name, f"{name}s", f"{name}es", f"{name[:-1]}ies")
    in_group = not group or f".{group}".endswith(f".{kind.group}") or kind.group.startswith(f"{group}.")
    return _SHORT_NAMES.get(word, word) in forms and in_group


class Key(NamedTuple):
    """Where an object lives. A deleted and recreated object has the same key and another uid."""

    kind: Kind
    namespace: str
    name: str

    @classmethod
    def of(cls, obj: Object) -> Key:
        return cls(kind_of(obj), text(obj, "metadata.namespace"), text(obj, "metadata.name"))

    def __str__(self) -> str:
        return f"{self.kind.name}/{self.name}"


class Ref(str):
    """The string "Kind/name", with the object's `kind`, `name`, `uid` and what it `says` of itself."""

    key: Key
    uid: str
    says: str

    @classmethod
    def to(cls, key: Key, uid: str = "", says: str = "") -> Ref:
        ref = cls(key)
        ref.key, ref.uid, ref.says = key, uid, says
        return ref

    @property
    def kind(self) -> str:
        return self.key.kind.name

    @property
    def name(self) -> str:
        return self.key.name


class Crash(NamedTuple):
    """What tells the process that failed first from those that it took down with it."""

    #: Its log shows only that it lost a peer.
    is_victim: bool
    finished: float
    seen: float
    #: The exception that its log ends in, if any.
    exception: str
    #: Until then, a peer's exit or its own log may still arrive and change who is to blame.
    unsure_until: float


@dataclass(frozen=True)
class Verdict:
    """How an object and everything under it are doing.

    >>> verdict = cluster.status()
    >>> verdict.state, verdict.reason, verdict.culprit
    ('error', 'OOMKilled', 'Pod/digits-worker-x7k2p')
    """

    state: State
    reason: str = ""
    message: str = ""
    #: The deepest object that explains the state; None when ready.
    culprit: Ref | None = None
    #: The way from the target down to the culprit.
    chain: tuple[Ref, ...] = ()
    phase: Phase = ""
    #: Further causes under the same target, worst first.
    others: tuple[Verdict, ...] = field(default=(), repr=False)
    #: The culprit's container whose log explains the failure.
    container: str = field(default="", repr=False)
    #: Text too long for the message, such as a traceback.
    detail: str = field(default="", repr=False)
    #: A retry may get past this error, so an owner's retry budget can excuse it.
    retryable: bool = field(default=False, repr=False)
    #: Blocked, and none of the present nodes could ever take the pod.
    hopeless: bool = field(default=False, repr=False)
    #: The target is meant to finish, like a job and unlike a cluster.
    finite: bool = field(default=False, repr=False)
    #: The number of current pods under the target.
    units: int = field(default=0, repr=False)
    #: When something under the target last exited, failed a liveness probe or was changed.
    disturbed_at: float = field(default=0.0, repr=False, compare=False)
    #: The culprit is a pod that its siblings depend on, such as a head.
    leads: bool = field(default=False, repr=False, compare=False)
    #: The cause is an operator that cannot act, and nothing under the target.
    operator_fault: bool = field(default=False, repr=False, compare=False)
    #: Blocked at a step that takes seconds, and has taken far longer already.
    overdue: bool = field(default=False, repr=False, compare=False)
    #: How the culprit's container exited, if that is the cause.
    crash: Crash | None = field(default=None, repr=False, compare=False)
    #: The target's own rule found an error, whoever the culprit is.
    reports_failure: bool = field(default=False, repr=False, compare=False)

    @property
    def causes(self) -> tuple[Verdict, ...]:
        """This cause and the further ones that are as bad."""
        return (self, *(other for other in self.others if other.state == self.state))

    @property
    def final(self) -> bool:
        return self.phase in ("succeeded", "failed")

    def meets(self, goal: str) -> bool:
        if goal == "ready":
            return self.state == "ready"
        if goal == "failed":
            return self._has_failed()
        return self.phase == goal and self.state != "error"

    def _has_failed(self) -> bool:
        if self.phase == "failed":
            return True
        # These errors say nothing about how the workload itself has fared.
        if self.operator_fault or self.reason in ("Deleted", "RuleFailed"):
            return False
        return self.state == "error" and not self.finite

    def __str__(self) -> str:
        cause = ": ".join(part for part in (self.culprit, self.message or self.reason) if part)
        return f"{self.state}: {cause}" if cause else self.state


@dataclass(frozen=True)
class Change:
    """One step in an object's history. `time` is in seconds since the epoch."""

    time: float
    verdict: Verdict
    #: The object's own word for its state, such as an AppWrapper's "Resetting".
    phase: str = ""

    @property
    def state(self) -> State:
        return self.verdict.state

    @property
    def reason(self) -> str:
        return self.verdict.reason


class History(tuple[Change, ...]):
    """Every state that an object went through, oldest first.

    >>> cluster.history.time_to("admitted"), cluster.history.time_to("ready")
    (4.2, 4.9)
    """

    def time_to(self, goal: Goal | Literal["admitted"]) -> float | None:
        """Seconds from first sight until a goal or "admitted" was first reached; None if it never was."""
        if goal not in (*GOALS, "admitted"):
            raise ValueError(f"unknown goal {goal!r}; choose from admitted, {', '.join(GOALS)}")
        for change in self:
            verdict = change.verdict
            if goal == "admitted":
                reached = verdict.units > 0 or verdict.phase == "succeeded"
            else:
                reached = verdict.reason == "Deleted" if goal == "deleted" else verdict.meets(goal)
            if reached:
                return change.time - self[0].time
        return None
