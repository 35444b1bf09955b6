"""Merging an object's own verdict with those of what lies under it. A parent's word is never enough."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ..model import POD, SEVERITY, WORKLOAD, Phase, Ref, Verdict
from .entry import Entry
from .exits import RECENT, Exit, failure, judge_exits, origin_of
from .groups import leads
from .overdue import suspended_child, with_clocks
from .subject import Subject
from .traits import traits_of

Judged = list[tuple[Entry, Verdict]]


def combine(subject: Subject, own: Verdict, below: Judged) -> Verdict:
    causes = _causes_below(subject, own, below) if own.phase != "succeeded" else []
    is_pod = subject.key.kind == POD
    if own.state == "waiting" and not causes and not is_pod:
        own = replace(with_clocks(subject, own), finite=own.finite, units=own.units)
    says = "" if is_pod and not causes else _says(subject, own)
    me = Ref.to(subject.key, subject.uid, says)
    reports_failure = own.state == "error" and own.reason != "RuleFailed"
    causes = [
        replace(cause, chain=(me, *cause.chain), others=(), reports_failure=reports_failure)
        for cause in causes
    ]
    causes.sort(key=lambda cause: _rank(cause, own.finite))
    mine = replace(
        own, chain=(me,), culprit=None if own.state == "ready" else me, reports_failure=reports_failure
    )
    if is_pod and own.state != "ready":
        mine = replace(mine, leads=leads(subject))
    if not causes or SEVERITY[causes[0].state] < SEVERITY[own.state]:
        worst, others = mine, causes
    else:
        worst, others = causes[0], causes[1:]
        if own.state == worst.state != "waiting" and own.message not in worst.message:
            message = f"{worst.message} ({me}: {own.message})"
            worst = replace(worst, message=message, detail=worst.detail or own.detail)
    memory = subject.memory()
    disturbances = [subject.disturbed_at, memory.changed_at, memory.written_at]
    disturbances += (exit.seen for exit in memory.exits.values())
    owned = [verdict for child, verdict in below if subject.uid in child.owners]
    units = own.units + sum(verdict.units for verdict in owned)
    phase = _phase(own, worst)
    if own.finite and not is_pod and units and _blame_may_shift(subject, worst):
        worst, others = replace(worst, state="waiting"), []
    return replace(
        worst,
        others=tuple(others),
        phase=phase,
        finite=own.finite,
        units=units,
        disturbed_at=max(disturbances + [verdict.disturbed_at for verdict in owned]),
    )


def _blame_may_shift(subject: Subject, worst: Verdict) -> bool:
    """A rank's exit can reach us just before that of the rank which took it down."""
    if worst.state != "error" or worst.reason != "Error" or not worst.crash:
        return False
    return not subject.has_stood(worst.crash.unsure_until, 0)


def _causes_below(subject: Subject, own: Verdict, below: Judged) -> list[Verdict]:
    causes: list[Verdict] = []
    for child, verdict in below:
        if verdict.state == "waiting" and child.uid in subject.overruled:
            verdict = _said_of(verdict, subject.overruled[child.uid])
        if _holds_nothing_up(subject, child, verdict):
            continue
        if own.phase in ("failing", "failed") and verdict.phase == "failed":
            # Nothing is going to replace this pod any more.
            verdict = replace(verdict, state="error")
        why = subject.excused.get(child.uid, "")
        if child.key.kind != POD and verdict.phase not in ("failing", "failed"):
            why = ""
        causes += (_excused(cause, why) for cause in (verdict, *verdict.others))
    if subject.key.kind == POD or subject.terminating or own.phase == "suspended":
        return causes
    causes += _group_exits(subject, causes)
    if not own.phase:
        causes += _suspended_children(subject, below, has_clock=not causes)
    exits = subject.memory().exits_below.values()
    unexplained = own.phase == "failed" and not any(cause.state == "error" for cause in causes)
    if unexplained and exits and not own.detail:
        causes.append(failure(origin_of(exits)))
    return causes


def _holds_nothing_up(subject: Subject, child: Entry, verdict: Verdict) -> bool:
    if verdict.state == "waiting":
        return child.uid in subject.relaxed or verdict.phase == "dormant"
    # A finished Workload only repeats what its job says.
    return verdict.state == "ready" or (child.key.kind == WORKLOAD and verdict.final)


def _suspended_children(subject: Subject, below: Judged, *, has_clock: bool) -> list[Verdict]:
    """An owner that wants to run is held up by them. One that starts its children in turn has no clock."""
    held = []
    for child, verdict in below:
        is_suspended = verdict.state == "ready" and verdict.phase == "suspended"
        # A suspended schedule stops nothing that runs.
        is_work = traits_of(child.key.kind).runs_pods and not child.get("spec.schedule")
        if is_suspended and is_work and child.uid not in subject.relaxed:
            held.append(_said_of(verdict, suspended_child(subject, child, has_clock=has_clock)))
    return held


def _said_of(child: Verdict, said: Verdict) -> Verdict:
    """What an owner's rule says of a child, with that child as the culprit."""
    return replace(said, culprit=child.chain[0], chain=child.chain[:1])


def _group_exits(subject: Subject, known: list[Verdict]) -> list[Verdict]:
    """Errors that show only when the exits of a group's pods, present and past, are added up."""
    groups: dict[str, list[Exit]] = defaultdict(list)
    memory = subject.memory()
    counted = list(memory.exits.values())
    if subject.counts_exits_below:
        counted = [exit for exit in memory.exits_below.values() if exit.seen >= memory.changed_at]
    for exit in counted:
        groups[exit.group].append(exit)
    blamed = {cause.culprit.uid for cause in known if cause.state == "error" and cause.culprit}
    found = []
    for exits in groups.values():
        verdict = judge_exits(exits, subject.now)
        if verdict and not any(exit.pod.uid in blamed for exit in exits):
            subject.has_stood(max(exit.finished for exit in exits), RECENT)
            found.append(_excused(verdict, subject.exits_excused))
    # Pods that are up again after an excused exit are not held back by it.
    return [verdict for verdict in found if verdict.state == "error"]


def _excused(cause: Verdict, why: str) -> Verdict:
    if why and cause.state == "error" and cause.retryable:
        return replace(cause, state="waiting", message=f"{cause.message}; {why}", phase="")
    return cause


def _rank(cause: Verdict, among_ranks: bool) -> tuple[object, ...]:
    """Worst first; then what cannot be a mere consequence, what failed first, and a leading pod."""
    is_consequence = cause.reason in ("CrashLoopBackOff", "Error")
    crash = cause.crash
    order = (crash.is_victim, crash.finished, crash.seen) if crash and among_ranks else (False, 0.0, 0.0)
    return (
        -SEVERITY[cause.state],
        cause.phase != "queued",
        # Among what is merely slow, a crash that is being retried says the most.
        cause.state == "waiting" and not crash,
        is_consequence,
        order,
        not cause.leads,
        cause.culprit or "",
    )


def _phase(own: Verdict, worst: Verdict) -> Phase:
    if own.phase:
        return own.phase
    if worst.phase == "queued":
        return "queued"
    doomed = own.finite and worst.state == "error" and worst.phase in ("failing", "failed")
    return "failing" if doomed else ""


def _says(subject: Subject, own: Verdict) -> str:
    word = subject.phase
    aside = own.message if own.state in ("ready", "waiting") and own.message != word else ""
    return "; ".join(part for part in (word and f"says {word}", aside) if part)
