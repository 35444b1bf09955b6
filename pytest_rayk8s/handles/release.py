"""The handle on a Helm release."""

from __future__ import annotations

import os
import subprocess
from typing import TYPE_CHECKING, Any

from .. import fields
from ..errors import BadInput, NeedsContainers, Rayk8sError
from ..fields import Object
from ..health.convention import is_passive
from ..health.registry import rule_for
from ..kube import deadline
from ..model import SECRET, Key, kind_of
from ..suppressing import logged
from . import waits
from .conditions import until
from .helm import Chart, Helm, Values
from .images import offer_images
from .resource import Pod, Resource
from .scope import Scope

if TYPE_CHECKING:
    from typing_extensions import Unpack

_HOOK = "helm.sh/hook"
_RELEASE_NAME = "meta.helm.sh/release-name"
_RELEASE_NAMESPACE = "meta.helm.sh/release-namespace"
#: What each command is called in hook events, such as "pre-delete".
_HOOK_EVENT_BY_VERB = {"install": "install", "upgrade": "upgrade", "uninstall": "delete"}


class Release:
    """A Helm release, from `Sandbox.helm`. It can be a target of `wait_for_idle` and `tolerate`.

    Example:
        >>> release = rayk8s.helm("charts/trainer")
    """

    def __init__(self, scope: Scope, name: str, *, hooks: bool) -> None:
        self.name = name
        self.namespace = scope.namespace
        self._scope = scope
        self._helm = Helm(scope, name)
        self._runs_hooks = hooks
        self._chart = Chart("", "", {})
        self._hooks: list[Object] = []
        self._objects: list[Object] = []

    def __repr__(self) -> str:
        return f"<Release {self.name} in {self.namespace}>"

    @property
    def resources(self) -> list[Any]:
        """A handle on each of the release's objects, as `apply_all` returns them. Hooks are left out."""
        return [self._scope.handle_for(self._scope, obj) for obj in self._objects]

    @property
    def workloads(self) -> list[Resource]:
        """The `resources` that are more than configuration, and so can be waited for."""
        return [each for each in self.resources if rule_for(each.key.kind) or not is_passive(each.key.kind)]

    def pods(self) -> list[Pod]:
        """List the current pods of all the release's workloads.

        Example:
            >>> assert len(release.pods()) == 3
        """
        return [pod for workload in self.workloads for pod in workload.pods()]

    def wait_ready(self, /, **options: Unpack[waits.WaitOptions]) -> Release:
        """Wait until all the release's workloads are up.

        Args:
            options: The keyword arguments of `Resource.wait`, such as `timeout`.

        Raises:
            WorkloadError: The target, or something under it, has failed.
            WorkloadBlocked: Its environment holds it back, for example because no node has room.
            WaitTimeout: Time ran out.
            BadInput: The release has no objects.

        Example:
            >>> rayk8s.helm("charts/trainer").wait_ready(timeout=300)
        """
        if not self._objects:
            raise BadInput(f"the release {self.name} has no objects, so there is nothing to wait for")
        keys = [(each.wrapper or each).key for each in self.workloads]
        if keys:
            waits.wait(self._scope, keys, **options)
        return self

    def upgrade(
        self,
        chart: str | os.PathLike[str] | None = None,
        *,
        values: Values | None = None,
        version: str | None = None,
        timeout: float | None = 600,
    ) -> Release:
        """Run `helm upgrade`. This does not wait for the workloads.

        Args:
            chart: Another chart. The default is the same one.
            values: Values as for `Sandbox.helm`. They are merged over those that were given so far.
            version: Another version of a chart that comes from a repository.
            timeout: Seconds for the whole call, including the hooks.

        Raises:
            BadInput: The chart cannot be found or rendered.
            Rejected: Helm or the API server refused the upgrade.
            WorkloadError: Something failed while a hook ran.
            WaitTimeout: Time ran out.

        Example:
            >>> release.upgrade(values={"workers": 3}).wait_ready()
        """
        verb = "upgrade" if self._chart.source else "install"
        wanted = self._chart.changed(chart, version, values)
        self._scope.redactor.learn(wanted.values)
        with waits.ending_within(timeout, f"helm {verb} {self.name} did not end"):
            rendered = self._render(wanted, verb)
            before = {Key.of(obj): self._find(obj) for obj in rendered}
            revisions_before = {Key.of(record) for record in self._revision_secrets()}
            self._scope.refresh_all()
            try:
                with self._scope.provider.observer.redefining():
                    self._change(verb, wanted, [obj for obj in rendered if _hook_events(obj)])
                    self._chart = wanted
            finally:
                # Even a release that has failed leaves objects behind.
                with deadline.afresh(30):
                    self._note_what_was_made(before, revisions_before)
        return self

    def uninstall(self, *, timeout: float | None = 600) -> Release:
        """Run `helm uninstall` with its hooks, and wait until the workloads that it removes have gone.

        A test need not call this to clean up: the sandbox removes what the release created.

        Args:
            timeout: Seconds for the whole call, or None for no limit.

        Raises:
            Rejected: Helm failed.
            WaitTimeout: Time ran out.

        Example:
            >>> release.uninstall()
        """
        scope = self._scope
        with waits.ending_within(timeout, f"helm uninstall {self.name} did not end"):
            roots = [each.wrapper or each for each in self.workloads]
            leaving = [each for each in roots if not _is_kept(each.last_seen)]
            for each in leaving:
                present = scope.look_at(each.key).object
                if present:
                    scope.written(present, deletion=True)
            before = {Key.of(hook): self._find(hook) for hook in self._hooks}
            try:
                self._change("uninstall", None, self._hooks)
            finally:
                with deadline.afresh(30):
                    self._note_what_was_made(before, {Key.of(record) for record in self._revision_secrets()})
            if leaving:
                keys = [each.key for each in leaving]
                uids = [each.uid for each in leaving]
                waits.wait(scope, keys, goal="deleted", uids=uids, timeout=timeout)
        return self

    def _render(self, chart: Chart, verb: str) -> list[Object]:
        rendered = self._helm.render(chart, is_upgrade=verb == "upgrade")
        for obj in rendered:
            self._scope.redactor.learn(obj)
            self._address(obj)
            if Key.of(obj).namespace not in ("", self.namespace):
                raise BadInput(
                    f"the chart puts {Key.of(obj)} in the namespace {Key.of(obj).namespace}, "
                    "and a sandbox has only its own; install such a chart as a Component"
                )
            offer_images(self._scope, obj)
        return rendered

    def _address(self, obj: Object) -> None:
        api = self._scope.client.apis().get(kind_of(obj))
        if api and not api.namespaced:
            obj["metadata"].pop("namespace", None)
        elif not obj["metadata"].get("namespace"):
            obj["metadata"]["namespace"] = self.namespace

    def _change(self, verb: str, chart: Chart | None, hooks: list[Object]) -> None:
        self._hooks = hooks
        running = self._hooks_with_pods(verb)
        if running and self._scope.is_simulated:
            raise NeedsContainers.to(f"run the chart's hook {Key.of(running[0])}", "Pass hooks=False, or: ")
        for hook in running:
            self._scope.use(Key.of(hook))

        def raise_faults(helm: subprocess.Popen[bytes]) -> None:
            """Raise a hook's failure at once. Helm would wait out its timeout, even for a bad image."""
            until(self._scope, lambda: helm.poll() is not None, None, f"the hooks of the release {self.name}")

        self._helm.change(verb, chart, hooks=self._runs_hooks, meanwhile=raise_faults if running else None)

    def _hooks_with_pods(self, verb: str) -> list[Object]:
        """List the Job and Pod hooks that this command will run."""
        if not self._runs_hooks:
            return []
        event = _HOOK_EVENT_BY_VERB[verb]
        due = {f"pre-{event}", f"post-{event}"}
        return [hook for hook in self._hooks if due & _hook_events(hook) and hook["kind"] in ("Job", "Pod")]

    def _note_what_was_made(self, before: dict[Key, Object | None], revisions_before: set[Key]) -> None:
        """Record what Helm created or changed, for the clean-up and for later waits.

        `before` holds each rendered object as it was before the command, or None if it did not exist.
        """
        scope = self._scope
        new_revisions = [
            record for record in self._revision_secrets() if Key.of(record) not in revisions_before
        ]
        if not new_revisions and not self._chart.source:
            # Helm has made nothing. If a release has this name, it is someone else's.
            return
        scope.provider.observer.rediscover()
        manifest = self._helm.manifest()
        for obj in manifest:
            self._address(obj)
        # A random name differs between our rendering and the release, so look up the keys of both.
        rendered = {key: old for key, old in before.items() if key.name}
        keys = dict.fromkeys([*rendered, *map(Key.of, manifest)])
        found = {key: scope.provider.client.find(key) for key in keys}
        for key, live in found.items():
            if live and (_is_same_object(rendered.get(key), live) or self._was_made_by_helm(live)):
                self._note(live, rendered.get(key))
        for record in new_revisions:
            self._note(record, None)
        self._objects = [found[Key.of(obj)] or obj for obj in manifest]

    def _note(self, live: Object, old: Object | None) -> None:
        scope = self._scope
        key = Key.of(live)
        scope.redactor.learn(live)
        scope.use(key)
        if scope.made:
            with scope.made.writing(key):
                scope.made.note(live, created=not _is_same_object(old, live), replaces=old)
        if old and fields.dig(old, "metadata.generation") != fields.dig(live, "metadata.generation"):
            scope.written(live)

    def _was_made_by_helm(self, live: Object) -> bool:
        """Tell our new object from one that someone else created under its name while Helm ran."""
        annotations = fields.mapping(live, "metadata.annotations")
        if _RELEASE_NAME in annotations:
            owner = (annotations[_RELEASE_NAME], annotations.get(_RELEASE_NAMESPACE))
            return owner == (self.name, self.namespace)
        # Helm does not mark hooks and CRDs with their release.
        writers = [entry.get("manager") for entry in fields.items(live, "metadata.managedFields")]
        return "helm" in writers

    def _find(self, obj: Object) -> Object | None:
        key = Key.of(obj)
        return self._scope.provider.client.find(key) if key.name else None

    def _revision_secrets(self) -> list[Object]:
        """The Secrets in which Helm keeps the release's revisions."""
        client = self._scope.provider.client
        query = {"labelSelector": f"owner=helm,name={self.name}"}
        with logged(f"list the revisions of {self.name}", Rayk8sError):
            secrets, _ = client.list_all(client.api(SECRET), self.namespace, metadata_only=True, query=query)
            return secrets
        return []


def _hook_events(obj: Object) -> set[str]:
    """Return the events at which Helm runs the object. There are none unless it is a hook."""
    return set(fields.text(obj, "metadata.annotations", _HOOK).replace(",", " ").split())


def _is_kept(obj: Object) -> bool:
    return fields.text(obj, "metadata.annotations", "helm.sh/resource-policy") == "keep"


def _is_same_object(old: Object | None, live: Object) -> bool:
    return old is not None and fields.text(old, "metadata.uid") == fields.text(live, "metadata.uid")
