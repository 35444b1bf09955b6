"""Running a wait, and turning its outcome or an unnoticed fault into the exception that a test gets."""

from __future__ import annotations

import contextlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypedDict

from ..errors import (
    NeedsContainers,
    SetupError,
    Unreachable,
    WaitFailed,
    WaitTimeout,
    WorkloadBlocked,
    WorkloadError,
)
from ..health.convention import is_passive
from ..health.registry import rule_for
from ..health.traits import traits_of
from ..kube import deadline
from ..model import Key, Verdict
from ..report.evidence import Finding
from ..report.message import describe, headline
from ..waiting.faults import Fault
from ..waiting.live import LiveWait
from ..waiting.machine import Outcome, cannot_read, worst_of
from ..waiting.spec import IDLE_WHEN_SIMULATED, IDLE_WITH_CONTAINERS, WaitSpec, check_number
from ..waiting.tolerance import ONLY_ERRORS
from .predicate import Predicate
from .scope import Scope

#: Even a call with no time left gets one look at the cluster.
_SHORTEST_CALL = 1.0


class WaitOptions(TypedDict, total=False):
    """The keyword arguments of `Resource.wait`."""

    timeout: float | None
    idle_period: float | None
    raise_on_error: bool
    raise_on_blocked: bool
    blocked_after: float | None


def wait(
    scope: Scope,
    targets: Iterable[Key],
    *,
    idle_period: float | None = None,
    raise_on_error: bool = True,
    predicate: Predicate | None = None,
    uids: Iterable[str] = (),
    **arguments: Any,
) -> None:
    """Return once the goal is met, or raise. The other `arguments` are those of a `WaitSpec`."""
    keys = tuple(dict.fromkeys(targets))
    if idle_period is None:
        idle_period = IDLE_WHEN_SIMULATED if scope.is_simulated else IDLE_WITH_CONTAINERS
    spec = WaitSpec(
        scope.namespace,
        keys,
        idle_period=idle_period,
        fixed_nodes=scope.provider.capabilities.has_fixed_nodes,
        simulated=scope.is_simulated,
        by_predicate=predicate is not None,
        **arguments,
    )
    if spec.goal == "deleted":
        deleted_here = [scope.deleting[key] for key in keys if key in scope.deleting]
        spec = replace(spec, uids=(*uids, *deleted_here))
    if not keys:
        _check_own_objects_are_readable(scope)
        spec = replace(spec, configuration=_only_configuration(scope))
    for key in keys:
        scope.use(key)

    live = LiveWait(scope.provider.observer, scope.provider.logs, spec)
    with contextlib.ExitStack() as stack:
        if not raise_on_error:
            stack.enter_context(scope.tolerating(keys, [ONLY_ERRORS], read_at_end=False))
        outcome = live.run(predicate)

    if outcome.ending == "met":
        _note_success(scope, spec)
        return
    if outcome.ending == "unscripted":
        action = f"let {outcome.verdict.culprit} finish by itself"
        raise NeedsContainers.to(action, "Call .finish() on it, or: ")
    notes = []
    if predicate and predicate.swallowed:
        swallowed = scope.redactor.text(repr(predicate.swallowed))
        notes.append(f"the predicate last raised {swallowed}, which counts as not yet")
    failure = _failure(scope, _error_class(outcome), outcome.verdict, headline(outcome, spec), *notes)
    scope.findings.append(Finding(failure, wait=live.id))
    raise failure


@contextlib.contextmanager
def ending_within(timeout: float | None, what_failed: str) -> Iterator[None]:
    """Put one deadline on a whole call. `what_failed` begins the message if the deadline passes."""
    if timeout is not None:
        check_number("timeout", timeout)
    with deadline.within(None if timeout is None else max(timeout, _SHORTEST_CALL)):
        try:
            yield
        except Unreachable as error:
            if deadline.left() > _SHORTEST_CALL / 2:
                raise
            verdict = Verdict("waiting", "Disconnected", str(error))
            raise WaitTimeout(f"{what_failed} within {timeout or 0:g}s: {error}", verdict) from None


def open_faults(scope: Scope) -> list[Fault]:
    """List the sandbox's faults that no wait raised, no goal asked for and no tolerance covered."""
    if not scope.made:
        return []
    return _covered_faults(scope)


def _covered_faults(scope: Scope) -> list[Fault]:
    return [fault for fault in scope.store.contents(scope.namespace).open_faults if scope.guard.covers(fault)]


def raise_open_faults(scope: Scope, when: str) -> None:
    """Raise the sandbox's open faults and close them. A wait that has no target calls this."""
    faults = _covered_faults(scope)
    if faults:
        finding = finding_for(scope, faults, when)
        scope.store.close_faults(faults)
        raise finding.error


def finding_for(scope: Scope, faults: Sequence[Fault], when: str = "while nothing waited for it") -> Finding:
    """Build the failure that reports these faults. They stay open until the caller closes them."""
    verdict = worst_of([fault.cause for fault in faults])
    scope.provider.logs.complete(verdict)
    title = f"{faults[0].root} failed {when}: {verdict.reason}"
    note = "if the test expects this, wrap it in `with rayk8s.tolerate(...)`"
    finding = Finding(_failure(scope, WorkloadError, verdict, title, note), faults=tuple(faults))
    scope.findings.append(finding)
    return finding


def _check_own_objects_are_readable(scope: Scope) -> None:
    hidden = sorted(scope.created_kinds() & scope.store.contents(scope.namespace).unreadable)
    if hidden:
        reason = cannot_read(kind.name for kind in hidden)
        raise SetupError(f"cannot wait for all of {scope.namespace}: {reason}")


def _only_configuration(scope: Scope) -> tuple[str, ...]:
    """If the sandbox has created only configuration and no workload, name the first few objects."""
    made = scope.created_keys()
    if scope.store.contents(scope.namespace).work.keys() - set(made):
        return ()
    for key in made:
        is_configuration = traits_of(key.kind).supporting or (is_passive(key.kind) and not rule_for(key.kind))
        if not is_configuration:
            return ()
    return tuple(str(key) for key in made[:5])


def _note_success(scope: Scope, spec: WaitSpec) -> None:
    if spec.goal == "deleted":
        for key in spec.targets:
            scope.deleting.pop(key, None)
    if not spec.targets:
        # The wait covered everything that has appeared, even what the test created with its own client.
        for entry in scope.store.contents(scope.namespace).entries:
            if entry.first_seen >= scope.guard.opened_at:
                scope.use(entry.key)


def _error_class(outcome: Outcome) -> type[WaitFailed]:
    if outcome.ending in ("timeout", "unwatched"):
        return WaitTimeout
    return WorkloadBlocked if outcome.verdict.state == "blocked" else WorkloadError


def _failure(scope: Scope, error: type[WaitFailed], verdict: Verdict, title: str, *notes: str) -> WaitFailed:
    # The store has masked what it knew to be secret. This is for a secret that was learnt afterwards.
    verdict = scope.redactor.verdict(verdict)
    log = scope.redactor.text(scope.store.log_of(verdict))
    return error(describe(title, verdict, log, notes), verdict, log)
