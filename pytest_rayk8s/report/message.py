"""The text of a verdict: the chain from target to culprit, the other causes, the log and a hint."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..health.digest import key_lines, plain
from ..model import Verdict
from ..waiting.machine import Outcome
from ..waiting.spec import WaitSpec
from .hints import hint_for

_MOST_CAUSES = 12
_MOST_TRACEBACK_LINES = 30
_KEPT_AT_EACH_END = 2000
_VERBS = {"error": "failed", "blocked": "is blocked", "waiting": "is still waiting", "ready": "is ready"}


def headline(outcome: Outcome, spec: WaitSpec, timed: bool = True) -> str:
    verdict = outcome.verdict
    subject = _subject(verdict, spec)
    after = f" after {outcome.elapsed:.1f}s" if timed else ""
    if outcome.ending == "met":
        verb = "has" if spec.goal in ("succeeded", "failed") else "is"
        return f"{subject} {verb} {spec.goal}{after}"
    if outcome.ending == "lapsed":
        return f"{subject} was not {spec.goal}{after} of {spec.idle_period:g}s: {verdict.reason}"
    if outcome.ending == "unwatched":
        held = f"{spec.goal} for {spec.idle_period:g}s"
        return f"{subject} cannot be shown to have stayed {held}: {verdict.reason}"
    if outcome.ending == "timeout" and timed:
        goal = "as wanted" if spec.by_predicate else spec.goal
        return f"{subject} is still not {goal}{after}: {verdict.reason}"
    return f"{subject} {_VERBS[verdict.state]}{after}: {verdict.reason}"


def _subject(verdict: Verdict, spec: WaitSpec) -> str:
    if verdict.chain:
        return str(verdict.chain[0])
    if spec.targets:
        return ", ".join(map(str, spec.targets))
    return f"namespace {spec.namespace}" if spec.namespace else "the input"


def describe(title: str, verdict: Verdict, log: str = "", notes: Iterable[str] = ()) -> str:
    lines = [title]
    if verdict.state != "ready":
        first, *rest = _grouped([verdict, *verdict.others])
        lines += _chain(verdict, len(first))
        lines += [f"also {_cause(group)}" for group in rest[:_MOST_CAUSES]]
        if len(rest) > _MOST_CAUSES:
            lines.append(f"and {len(rest) - _MOST_CAUSES} more causes")
        lines += _log(verdict, log)
        hint = hint_for(verdict, log)
        if hint:
            lines.append(f"hint: {hint}")
    return plain("\n  ".join([*map(_shortened, lines), *notes]))


def _shortened(text: str) -> str:
    """Cut the middle out of a very long line. The cause is usually at one of its ends."""
    if len(text) <= 2 * _KEPT_AT_EACH_END:
        return text
    left_out = len(text) - 2 * _KEPT_AT_EACH_END
    return f"{text[:_KEPT_AT_EACH_END]} [{left_out:,} more characters] {text[-_KEPT_AT_EACH_END:]}"


def _grouped(causes: list[Verdict]) -> list[list[Verdict]]:
    """Group the causes that differ only in names and counts."""
    groups: dict[tuple[str, ...], list[Verdict]] = {}
    for cause in causes:
        kind = ""
        message, _, _ = cause.message.partition(";")
        if cause.culprit:
            kind = cause.culprit.kind
            message = message.replace(cause.culprit.name, "")
        # An exit code is the one number that tells causes apart.
        message = re.sub(r"(?<!code )\b\d+\b", "", message)
        groups.setdefault((cause.state, cause.reason, kind, message), []).append(cause)
    return list(groups.values())


def _chain(verdict: Verdict, count: int) -> list[str]:
    if not verdict.chain:
        return [verdict.message]
    target, *below = verdict.chain
    names = [str(target)]
    for depth, ref in enumerate(below):
        names.append("   " * depth + f"└─ {ref}")
    if count > 1:
        names[-1] += f" and {count - 1} more"
    width = max(map(len, names)) + 2
    texts = [ref.says for ref in verdict.chain[:-1]] + [verdict.message.replace("\n", "\n    ")]
    return [f"{name:<{width}}{text}".rstrip() for name, text in zip(names, texts, strict=True)]


def _cause(group: list[Verdict]) -> str:
    cause = group[0]
    if not cause.culprit:
        return f"{cause.state}: {cause.message}"
    more = f" and {len(group) - 1} more" if len(group) > 1 else ""
    return f"{cause.state}: {cause.culprit}{more}: {cause.message}"


def _log(verdict: Verdict, log: str) -> list[str]:
    if not log.strip():
        return []
    start = log.rfind("Traceback (most recent call last)")
    if verdict.container:
        title = f"last log lines ({verdict.container}):"
        shown = key_lines(log)
    elif start >= 0:
        title = "traceback:"
        shown = log[start:].strip().splitlines()[-_MOST_TRACEBACK_LINES:]
    else:
        title = "last log lines:"
        shown = key_lines(log)
    return [title, *(f"  {line}" for line in shown)]
