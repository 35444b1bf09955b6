"""Lines go in; verdicts, their history and alarms come out. It has no clock of its own and does no I/O."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from .. import fields
from ..fields import Object
from ..health.convention import is_passive
from ..health.entry import Entry
from ..health.exits import Exit
from ..health.judge import Judge
from ..health.registry import rule_for
from ..health.world import EVENT_KINDS, OPERATORS, OperatorLine, World
from ..model import Change, Key, Ref, Verdict
from .alarms import Alarms
from .lines import key_from_json, operator_from
from .tolerance import Tolerance


class Tracker:
    def __init__(self) -> None:
        self.world = World()
        self.judge = Judge(self.world)
        self.history: dict[Key, list[Change]] = defaultdict(list)
        self.alarms = Alarms()
        self.tolerances: dict[str, Tolerance] = {}
        #: By pod uid and container: the log of its last failed run.
        self.logs: dict[tuple[str, str], str] = {}
        #: The watches that are down, each with its namespace ("" for all) and why.
        self.broken: dict[tuple[str, str], str] = {}
        self.reconnected_at = 0.0
        self.fresh_exits: list[Exit] = []
        self._reconsider: set[Key] = set()

    def feed(self, line: Object, now: float) -> None:
        """Take in one line. Types that this version does not know carry nothing that it could use."""
        world, uid = self.world, fields.text(line, "uid")
        match line["type"]:
            case "ADDED" | "MODIFIED":
                world.put(line["object"], now)
            case "DELETED":
                world.remove(line["object"], now)
            case "SUPERSEDED":
                world.note_exits(Entry(fields.mapping(line, "object"), now))
            case "WRITTEN":
                self._written(uid, line.get("deletion") is True, now)
            case "OPERATOR":
                world.operators[fields.text(line, "name")] = operator_from(line)
                world.touched.add(OPERATORS)
            case "OPERATOR_LOG":
                lines = world.remember(uid).operator_lines
                lines.append(OperatorLine(fields.text(line, "operator"), fields.text(line, "text")))
            case "LOG":
                self.logs[uid, fields.text(line, "container")] = fields.text(line, "text")
            case "UNREADABLE":
                world.unreadable.add(key_from_json(line.get("of")).kind)
            case "DISCONNECTED":
                self.broken[_watch_of(line)] = fields.text(line, "cause")
            case "RECONNECTED":
                self.broken.pop(_watch_of(line), None)
                self.reconnected_at = now
            case "TOLERATE":
                self._tolerate(line)
            case "TOLERATE_END":
                self._leave_block(fields.text(line, "id"))

    def update(self, now: float) -> set[Key]:
        """Judge what has changed, and give the keys whose verdicts may differ."""
        self._sort_out_exits()
        changed, self._reconsider = self._reconsider, set()
        for uid in self.judge.advance(now):
            if (entry := self.world.known(uid)) and entry.key.kind not in EVENT_KINDS:
                changed.add(entry.key)
        for key in changed:
            self._record(key, now)
        changed |= self._end_tolerances()
        for key in changed:
            self._check_alarm(key, now)
        return changed

    def verdict(self, key: Key) -> Verdict:
        if entry := self.world.by_key.get(key):
            return self.judge.verdict(entry)
        ref = Ref.to(key)
        if key.kind in self.world.unreadable:
            return Verdict("waiting", "Forbidden", "may not be read with these credentials", ref, (ref,))
        if not self.history.get(key):
            return Verdict("waiting", "NotFound", "does not exist", ref, (ref,))
        past = [change.verdict for change in self.history[key]]
        before = next(
            (each for each in reversed(past) if each.reason not in ("Deleted", "Terminating")), None
        )
        return before if before and before.final else past[-1]

    def is_work(self, key: Key) -> bool:
        """Whether a wait on the whole namespace covers this object in its own right."""
        entry = self.world.by_key.get(key)
        if not entry or not self.world.is_root(entry):
            return False
        return bool(rule_for(key.kind)) or not is_passive(key.kind) or bool(self.world.children(entry.uid))

    def untolerated(self, verdict: Verdict) -> Verdict | None:
        """An error or blocked verdict without the causes that are tolerated; None if they all are."""
        if not self.tolerances:
            return verdict
        tolerances = self.tolerances.values()
        left = [cause for cause in verdict.causes if not any(t.covers(cause, self.world) for t in tolerances)]
        return replace(left[0], others=tuple(left[1:])) if left else None

    def roots_of(self, verdict: Verdict) -> set[Key]:
        uids = {uid for cause in verdict.causes for ref in cause.chain for uid in self.world.lineage(ref.uid)}
        entries = (self.world.entries[uid] for uid in uids if uid in self.world.entries)
        return {entry.key for entry in entries if self.world.is_root(entry)}

    def disconnection(self, namespace: str | None) -> str:
        return next((why for (_, where), why in self.broken.items() if where in ("", namespace)), "")

    def drop_namespace(self, namespace: str) -> None:
        uids = self.world.drop_namespace(namespace)
        self.judge.forget(uids)
        self.alarms.release(namespace)
        for key in [key for key in self.history if key.namespace == namespace]:
            del self.history[key]
        gone = set(uids)
        self.logs = {slot: log for slot, log in self.logs.items() if slot[0] not in gone}
        self.tolerances = {id: each for id, each in self.tolerances.items() if each.namespace != namespace}
        self.broken = {watch: why for watch, why in self.broken.items() if watch[1] != namespace}

    def _written(self, uid: str, deletion: bool, now: float) -> None:
        self.world.remember(uid).written_at = now
        for exit in self.world.memory(uid).exits.values() if deletion else ():
            self.world.forgive(exit)

    def _tolerate(self, line: Object) -> None:
        reasons = line.get("reasons")
        self.tolerances[fields.text(line, "id")] = tolerance = Tolerance(
            fields.text(line, "namespace"),
            {key_from_json(target) for target in fields.items(line, "targets")},
            frozenset(map(str, reasons if isinstance(reasons, list) else ())),
        )
        for entry in self.world.by_namespace[tolerance.namespace].values():
            self._reconsider.add(entry.key)
            for exit in self.world.memory(entry.uid).exits.values():
                if tolerance.covers_exit(exit, self.world):
                    self.world.forgive(exit)
        for root, alarm in list(self.alarms.ongoing.items()):
            if not self.untolerated(alarm.verdict):
                alarm.heard = True
                del self.alarms.ongoing[root]

    def _leave_block(self, id: str) -> None:
        if not (tolerance := self.tolerances.get(id)):
            return
        tolerance.in_block = False
        if not tolerance.targets:
            present = self.world.by_namespace[tolerance.namespace].values()
            tolerance.targets = {entry.key for entry in present if self.is_work(entry.key)}

    def _end_tolerances(self) -> set[Key]:
        recovered: set[Key] = set()
        for id, tolerance in list(self.tolerances.items()):
            if not tolerance.in_block:
                over = {key for key in tolerance.targets if self._has_recovered(key)}
                recovered |= over
                tolerance.targets -= over
                if not tolerance.targets:
                    del self.tolerances[id]
        return recovered

    def _has_recovered(self, key: Key) -> bool:
        return key not in self.world.by_key or self.verdict(key).state == "ready"

    def _sort_out_exits(self) -> None:
        for exit in self.world.new_exits:
            if any(tolerance.covers_exit(exit, self.world) for tolerance in self.tolerances.values()):
                self.world.forgive(exit)
        self.fresh_exits, self.world.new_exits = self.world.new_exits, []

    def _record(self, key: Key, now: float) -> None:
        if key.kind in EVENT_KINDS:
            return
        history = self.history[key]
        if entry := self.world.by_key.get(key):
            change = Change(now, self.judge.verdict(entry), entry.word)
        elif history:
            change = Change(now, self._deleted(history[-1].verdict.chain[0]))
        else:
            return
        if not history or _gist(history[-1]) != _gist(change):
            history.append(change)

    def _deleted(self, last: Ref) -> Verdict:
        ref = Ref.to(last.key, last.uid)
        owners = filter(None, map(self.world.known, self.world.lineage(last.uid)))
        comes_back = any(
            each.kind in ("StatefulSet", "AppWrapper") and each.uid != last.uid for each in owners
        )
        return Verdict("waiting" if comes_back else "error", "Deleted", "has been deleted", ref, (ref,))

    def _check_alarm(self, key: Key, now: float) -> None:
        entry = self.world.by_key.get(key)
        verdict = self.judge.verdict(entry) if entry else None
        if not entry or not verdict or verdict.state == "ready":
            self.alarms.ongoing.pop(key, None)
            return
        guarded = verdict.state == "error" and self.alarms.guards(key, entry.uid) and self.is_work(key)
        if guarded and (left := self.untolerated(verdict)):
            self.alarms.sound(key, left, now)


def _gist(change: Change) -> tuple[object, ...]:
    verdict = change.verdict
    return verdict.state, verdict.reason, verdict.phase, verdict.units > 0, verdict.chain[0].uid, change.phase


def _watch_of(line: Object) -> tuple[str, str]:
    return fields.text(line, "watch"), fields.text(line, "namespace")
