"""Merging an object's own verdict with those of what lies under it. A parent's word is never enough."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from ..model import POD, SEVERITY, WORKLOAD, Phase, Ref, Verdict
from .entry import Entry
from .exits import RECENT, Exit, failure, judge_exits
from .groups import leads
from .subject import Subject

Judged = list[tuple[Entry, Verdict]]


def combine(subject: Subject, own: Verdict, below: Judged) -> Verdict:
    causes = _causes_below(subject, own, below) if own.phase != "succeeded" else []
    is_pod = subject.key.kind == POD
    says = "" if is_pod and not causes else _says(subject, own)
    me = Ref.to(subject.key, subject.uid, says)
    reports_failure = own.state == "error" and own.reason != "RuleFailed"
    causes = [
        replace(cause, chain=(me, *cause.chain), others=(), reports_failure=reports_failure)
        for cause in causes
    ]
    causes.sort(key=_rank)
    mine = replace(
        own, chain=(me,), culprit=None if own.state == "ready" else me, reports_failure=reports_failure
    )
    if is_pod and own.state != "ready":
        mine = replace(mine, leads=leads(subject))
    if not causes or SEVERITY[causes[0].state] < SEVERITY[own.state]:
        worst, others = mine, causes
    else:
        worst, others = causes[0], causes[1:]
        if own.state == worst.state != "waiting" and not is_pod and own.message not in worst.message:
            message = f"{worst.message} ({me}: {own.message})"
            worst = replace(worst, message=message, detail=worst.detail or own.detail)
    memory = subject.memory()
    disturbances = [subject.disturbed_at, memory.changed_at, memory.written_at]
    disturbances += (exit.seen for exit in memory.exits.values())
    owned = [verdict for child, verdict in below if subject.uid in child.owners]
    return replace(
        worst,
        others=tuple(others),
        phase=_phase(own, worst),
        finite=own.finite,
        units=own.units + sum(verdict.units for verdict in owned),
        disturbed_at=max(disturbances + [verdict.disturbed_at for verdict in owned]),
    )


def _causes_below(subject: Subject, own: Verdict, below: Judged) -> list[Verdict]:
    causes: list[Verdict] = []
    for child, verdict in below:
        # A finished Workload only repeats what its job says, and a dormant child holds nothing up.
        if verdict.state == "ready" or (child.key.kind == WORKLOAD and verdict.final):
            continue
        if verdict.state == "waiting" and (child.uid in subject.relaxed or verdict.phase == "dormant"):
            continue
        if own.phase in ("failing", "failed") and verdict.phase == "failed":
            # Nothing is going to replace this pod any more.
            verdict = replace(verdict, state="error")
        why = subject.excused.get(child.uid, "")
        if child.key.kind != POD and verdict.phase not in ("failing", "failed"):
            why = ""
        causes += (_excused(cause, why) for cause in (verdict, *verdict.others))
    if subject.key.kind != POD and not subject.terminating and own.phase != "suspended":
        causes += _group_exits(subject, causes)
    last = subject.memory().last_exit_below
    unexplained = own.phase == "failed" and not any(cause.state == "error" for cause in causes)
    if unexplained and last and last.pod.uid != subject.uid and not own.detail:
        causes.append(failure(last))
    return causes


def _group_exits(subject: Subject, known: list[Verdict]) -> list[Verdict]:
    """Errors that show only when the exits of a group's pods, present and past, are added up."""
    groups: dict[str, list[Exit]] = defaultdict(list)
    for exit in subject.memory().exits.values():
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


def _rank(cause: Verdict) -> tuple[int, bool, bool, bool, str]:
    """Worst first; then what cannot be a mere consequence, and a leading pod before the rest."""
    consequence = cause.reason in ("CrashLoopBackOff", "Error")
    culprit = cause.culprit or ""
    return -SEVERITY[cause.state], cause.phase != "queued", consequence, not cause.leads, culprit


def _phase(own: Verdict, worst: Verdict) -> Phase:
    if own.phase:
        return own.phase
    if worst.phase == "queued":
        return "queued"
    doomed = own.finite and worst.state == "error" and worst.phase in ("failing", "failed")
    return "failing" if doomed else ""


def _says(subject: Subject, own: Verdict) -> str:
    word = subject.word
    aside = own.message if own.state in ("ready", "waiting") and own.message != word else ""
    return "; ".join(part for part in (word and f"says {word}", aside) if part)
