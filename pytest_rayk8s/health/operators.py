"""The operators are part of every verdict: if the one that should act cannot, that is the cause."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from ..model import DEPLOYMENT, Key, Kind, Ref, Verdict
from .entry import Entry
from .subject import Subject
from .traits import all_traits, traits_of
from .world import OPERATORS, Operator, World


class _WellKnown(Mapping[str, tuple[Kind, ...]]):
    """Reads the traits afresh each time, since a conftest may add rules after this module is imported."""

    def __getitem__(self, name: str) -> tuple[Kind, ...]:
        kinds = tuple(kind for kind, traits in all_traits().items() if name in traits.operators)
        if not kinds:
            raise KeyError(name)
        return kinds

    def __iter__(self) -> Iterator[str]:
        return iter(sorted({name for traits in all_traits().values() for name in traits.operators}))

    def __len__(self) -> int:
        return sum(1 for _ in self)


#: The kinds that each of upstream's Deployments manages, for clusters and snapshots that we did not set up.
WELL_KNOWN: Mapping[str, tuple[Kind, ...]] = _WellKnown()
REFUSAL = re.compile(r"forbidden: User \S+ cannot")
#: What operators say only in their logs, of a spec that they will never get past.
_WRONG_SPEC = re.compile(
    r"Please specify a port named|port is not found|no matches for kind|PriorityClass\S* \S+ not found"
    r"| is invalid: "
)

VerdictOf = Callable[[Entry], Verdict | None]


def overrule(subject: Subject, verdict: Verdict, world: World, verdict_of: VerdictOf) -> Verdict:
    if verdict.final or not any(kind.group for kind in subject.needs_operators_of):
        return verdict
    subject.reads.add(OPERATORS)
    for operator in _operators(subject, world, verdict):
        if operator.is_stopped:
            if verdict.state != "ready":
                note = f"the test has stopped the {operator.name} operator"
                verdict = replace(verdict, message=f"{verdict.message}; {note}".removeprefix("; "))
            continue
        fault = _fault(subject, operator, verdict_of)
        # An operator that is merely restarting must not hide what else is known.
        if fault and (fault.state == "error" or verdict.state == "ready"):
            verdict = _put_first(fault, verdict)
    return _with_log_lines(subject, verdict) if verdict.state != "ready" else verdict


def _operators(subject: Subject, world: World, verdict: Verdict) -> list[Operator]:
    known = list(world.operators.values())
    names = {name for kind in subject.needs_operators_of for name in traits_of(kind).operators}
    if names and not known and verdict.state != "ready":
        deployments = (entry for entry in subject.every(DEPLOYMENT) if entry.name in names)
        known = [Operator(entry.name, WELL_KNOWN[entry.name], entry.key) for entry in deployments]
    return [each for each in known if any(kind in each.kinds for kind in subject.needs_operators_of)]


def _fault(subject: Subject, operator: Operator, verdict_of: VerdictOf) -> Verdict | None:
    key = operator.deployment
    if key is None:
        how = operator.down
    elif not (deployment := subject.find(*key.kind, key.name, key.namespace)):
        how = "has no Deployment any more"
    elif deployment.number("spec.replicas", default=1) == 0:
        how = "is scaled to zero"
    else:
        subject.reads.add(deployment.uid)
        found = verdict_of(deployment)
        if not found or found.state == "ready":
            return None
        return replace(found, message=f"the {operator.name} operator is not up: {found.message}")
    if not how:
        return None
    ref = Ref.to(key or Key(Kind("", "Operator"), "", operator.name))
    message = f"the {operator.name} operator {how}"
    return Verdict("error", "OperatorDown", message, ref, (ref,), detail=operator.log)


def _put_first(fault: Verdict, verdict: Verdict) -> Verdict:
    rest = () if verdict.state == "ready" else (replace(verdict, others=()), *verdict.others)
    return replace(
        verdict,
        state=fault.state,
        reason=fault.reason,
        message=fault.message,
        culprit=fault.culprit,
        chain=(verdict.chain[0], *fault.chain),
        container=fault.container,
        detail=fault.detail,
        retryable=False,
        operator_fault=True,
        others=rest,
    )


def _with_log_lines(subject: Subject, verdict: Verdict) -> Verdict:
    lines = subject.memory().operator_lines
    if not lines:
        return verdict
    refusal = next((line for line in lines if REFUSAL.search(line.text)), None)
    if refusal and verdict.state != "error":
        me = verdict.chain[0]
        message = f"the {refusal.operator} operator lacks a right that it needs: {refusal.text}"
        return _put_first(Verdict("error", "Forbidden", message, me), replace(verdict, phase=""))
    logged = "".join(f"\n{line.operator} logged: {line.text}" for line in lines[-3:])
    if verdict.state == "waiting" and any(_WRONG_SPEC.search(line.text) for line in lines[-3:]):
        verdict = replace(verdict, state="blocked")
    return replace(verdict, message=verdict.message + logged)
