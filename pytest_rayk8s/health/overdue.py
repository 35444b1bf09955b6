"""Clocks for the steps that take seconds, whatever the kind.

A step that may rightly take long never gets one: a pull, the user's own init container or probe, a model's
load, a turn in a queue.
"""

from __future__ import annotations

import re
from itertools import groupby

from ..model import QUEUE_LABEL, Verdict
from .digest import is_conflict, summarize
from .entry import Entry, Event
from .registry import rule_for
from .subject import Subject
from .traits import traits_of

#: How long an operator may take over what it does in one pass.
SHORT_STEP = 45.0
#: Of a kind with no rule, it is not known how soon it gets a status.
_UNKNOWN_STEP = 120.0
#: Until then, no status is not worth a remark.
_USUAL_DELAY = 10.0
#: An events.k8s.io series is written when it begins, and then only every half hour.
_SERIES_REFRESH = 31 * 60.0
#: Warnings that are no failure to do something.
_REMARK = re.compile(r"Pending|SetPodTemplate.*|.*Deprecat.*|.*Expir.*|Preempt.*|Evict.*|.*Restarting")


def with_clocks(obj: Subject, own: Verdict) -> Verdict:
    """For an object that waits for its operator, and not for anything under it."""
    if own.phase or own.reason == "Terminating":
        return own
    warning = repeated_warning(obj)
    if warning:
        said = f"its operator keeps saying: {summarize(warning.message)}"
        return obj.overdue(warning.first, SHORT_STEP, obj.waiting(warning.reason, said))
    if own.reason == "NoStatus":
        return _unanswered(obj, own)
    return own


def repeated_warning(obj: Subject) -> Event | None:
    """A warning that has come again and again, with no sign of progress since it first came."""
    events = obj.events()
    progress = [obj.memory().changed_at, *(child.created for child in obj.children())]
    progress += [event.last for event in events if not event.warning]
    progress += [condition.since for condition in obj.conditions() if condition.true]
    moved_on = max(progress)
    warnings = sorted((event for event in events if _is_complaint(event)), key=lambda event: event.reason)
    repeated = []
    for _, alike in groupby(warnings, key=lambda event: event.reason):
        current = [event for event in alike if event.last > moved_on]
        if not current:
            continue
        first = max(moved_on, min(event.first for event in current))
        whole = current[-1]._replace(first=first, times=sum(event.times for event in current))
        if (whole.times > 1 or whole.last > first + 1) and _may_still_come(obj, whole):
            repeated.append(whole)
    return max(repeated, key=lambda event: event.last, default=None)


def _is_complaint(event: Event) -> bool:
    return event.warning and not _REMARK.fullmatch(event.reason) and not is_conflict(event.message)


def _may_still_come(obj: Subject, event: Event) -> bool:
    # Retries back off by doubling, so the next comes within about as long as all so far took.
    silence = _SERIES_REFRESH if event.is_series else max(SHORT_STEP, 2 * (event.last - event.first))
    return not obj.has_stood(event.last, silence)


def _unanswered(obj: Subject, own: Verdict) -> Verdict:
    kind = obj.key.kind
    has_rule = rule_for(kind) is not None
    if obj.children() or (has_rule and not traits_of(kind).operators):
        return own
    manager = obj.text("spec.managedBy")
    if manager and kind.group not in manager:
        left = obj.waiting(
            own.reason, f"{own.message}: its operator ignores it, since managedBy is {manager}"
        )
        # MultiKueue takes only what is in a queue.
        is_forsaken = "multikueue" in manager and not obj.label(QUEUE_LABEL)
        return obj.overdue(obj.created, SHORT_STEP, left) if is_forsaken else left
    # An operator that is working through many objects of this kind will come to this one too.
    since = max(obj.created or obj.first_seen, obj.last_change_of(kind))
    if not obj.has_stood(since, _USUAL_DELAY):
        return own
    ignored = obj.waiting(own.reason, f"{own.message}: its operator is not running, or ignores it")
    return obj.overdue(since, SHORT_STEP if has_rule else _UNKNOWN_STEP, ignored)


def suspended_child(obj: Subject, child: Entry, *, has_clock: bool) -> Verdict:
    """The verdict on a suspended child whose owner wants to run."""
    held = obj.waiting("Suspended", f"is suspended, though {obj.key} is not")
    if not has_clock:
        return held
    stamps = [child.created, obj.memory().changed_at, obj.memory(child).changed_at]
    stamps += [each.condition("Suspended").since for each in (obj, child)]
    return obj.overdue(max(stamps), SHORT_STEP, held)
