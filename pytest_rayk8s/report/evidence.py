"""Writing down what a namespace looked like when a test failed."""

from __future__ import annotations

import hashlib
import json
import re
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from .. import fields
from ..errors import Rayk8sError, WaitFailed
from ..fields import Object
from ..files import timeline
from ..health.digest import plain
from ..health.entry import Entry
from ..health.world import EVENT_KINDS, Operator
from ..masking import Redactor
from ..model import POD
from ..suppressing import logged
from ..waiting.faults import Fault
from ..waiting.lines import WaitBegan, to_json
from ..waiting.observer import Observer
from ..waiting.operator_logs import pod_of
from ..waiting.spec import WaitSpec
from .page import render_page

FORMAT = 1
INDEX = "evidence.json"
MOST_LOG_BYTES = 1024**2
MOST_PODS = 50
MOST_FILE_BYTES = 32 * 1024**2
TIME_LIMIT = 20.0


@dataclass(frozen=True)
class Finding:
    """A failure, and the wait that found it or the faults that no wait did."""

    error: WaitFailed
    wait: str = ""
    faults: tuple[Fault, ...] = ()


@dataclass
class Case:
    test: str
    diagnosis: str
    platform: str
    namespace: str
    observer: Observer
    #: Where the operators that run as local processes write.
    log_files: dict[str, Path]
    redactor: Redactor
    finding: Finding | None
    #: When the test began, and how long each local operator's log was then.
    began: float
    offsets: dict[str, int] = field(default_factory=dict)


def folder_name(test_id: str) -> str:
    """Readable, safe on any file system and in a CI artifact, and different for different tests."""
    name = re.sub(r"[^A-Za-z0-9_]+", "-", test_id.partition("::")[2] or test_id)[:80].strip("-") or "test"
    return f"{name}-{hashlib.sha256(test_id.encode(errors='replace')).hexdigest()[:6]}"


def begin(folder: Path) -> None:
    """Only evidence of an earlier run is ever replaced."""
    if (folder / INDEX).is_file():
        shutil.rmtree(folder)
    folder.mkdir(parents=True, exist_ok=True)


def write_index(folder: Path, test: str, diagnosis: str, **facts: object) -> None:
    (folder / "diagnosis.txt").write_text(f"{diagnosis}\n", "utf-8", "replace")
    index = {"format": FORMAT, "test": test, "time": fields.format_time(time.time()), **facts}
    (folder / INDEX).write_text(json.dumps(index, indent=1))


class Collector:
    def __init__(self, case: Case, folder: Path) -> None:
        self._case, self._folder, self._store = case, folder, case.observer.store
        self._deadline = time.monotonic() + TIME_LIMIT
        self._texts: dict[str, str] = {}
        #: What could not be collected, or was cut.
        self.gaps: list[str] = []

    def collect(self) -> None:
        case = self._case
        past = self._store.past(case.namespace)
        diagnosis = case.redactor.text(case.diagnosis)
        begin(self._folder)
        verdict = case.finding.error.verdict if case.finding else None

        def write_page() -> None:
            entries = past.entries + past.departed
            page = render_page(
                case.test, diagnosis, entries, past.history, self._texts, verdict, past.now, case.redactor
            )
            self._write("report.html", page)

        steps: dict[str, Callable[[], None]] = {
            "timeline": lambda: self._timeline(past.timeline, past.now),
            "objects": lambda: self._objects(past.entries + past.shared),
            "pod logs": lambda: self._pod_logs(past.entries, past.departed, past.logs),
            "operator logs": lambda: self._operator_logs(past.operators),
            "page": write_page,
        }
        for name, step in steps.items():
            try:
                step()
            except Exception as error:
                self.gaps.append(case.redactor.text(f"{name}: {error!r}"))
        found = verdict and {"state": verdict.state, "reason": verdict.reason, "culprit": verdict.culprit}
        facts = {"platform": case.platform, "namespace": case.namespace, "verdict": found, "gaps": self.gaps}
        write_index(self._folder, case.test, diagnosis, **facts)

    def _write(self, name: str, text: str) -> None:
        path = self._folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, "utf-8", "replace")

    def _write_log(self, name: str, text: str) -> None:
        if text.strip() and not text.startswith("unable to retrieve container logs"):
            text = self._case.redactor.text(plain(text))
            if len(text) > MOST_LOG_BYTES:
                text = "[cut]\n" + text[-MOST_LOG_BYTES:].partition("\n")[2]
            self._texts[name] = text
            self._write(name, text)

    def _timeline(self, raw: list[bytes], now: float) -> None:
        finding = self._case.finding
        lines: list[Object] = [json.loads(line) for line in raw]
        decisive = finding.wait if finding else ""
        if finding and finding.faults:
            # No wait saw it, so replay is given one that begins as the error does.
            fault, decisive = finding.faults[0], "unheard"
            spec = WaitSpec(self._case.namespace, (fault.root,), only_culprit=str(fault.cause.culprit))
            wait = {"time": fault.time, **to_json(WaitBegan(decisive, spec))}
            lines = sorted([*lines, wait], key=lambda line: line["time"])
        if sum(map(len, raw)) > MOST_FILE_BYTES:
            self.gaps.append("timeline: too long, so its older part has only each object's last version")
            lines = _thinned(lines, raw)
        header = {"time": lines[0]["time"] if lines else now, "type": "HEADER", "format": timeline.FORMAT}
        lines = [header | {"wait": decisive or None}, *lines, {"time": now, "type": "BOOKMARK"}]
        with (self._folder / "timeline.jsonl").open("w") as file:
            for line in lines:
                stamped = line | {"time": fields.format_time(line["time"], precise=True)}
                file.write(json.dumps(self._case.redactor.value(stamped)) + "\n")

    def _objects(self, entries: list[Entry]) -> None:
        objects, room = [], MOST_FILE_BYTES
        for entry in entries:
            objects.append(self._case.redactor.value(entry.object))
            if (room := room - len(json.dumps(objects[-1]))) < 0:
                self.gaps.append(f"objects: only {len(objects)} of {len(entries)} fit")
                break
        dumper = getattr(yaml, "CSafeDumper", yaml.SafeDumper)
        self._write(
            "objects.yaml", yaml.dump({"apiVersion": "v1", "kind": "List", "items": objects}, Dumper=dumper)
        )
        events = sorted(_event_line(entry) for entry in entries if entry.key.kind in EVENT_KINDS)
        self._write_log("events.txt", "".join(events))

    def _pod_logs(
        self, entries: list[Entry], departed: list[Entry], saved: dict[tuple[str, str], str]
    ) -> None:
        finding = self._case.finding
        blamed = (
            {cause.culprit.uid for cause in finding.error.verdict.causes if cause.culprit}
            if finding
            else set()
        )
        gone = [pod for pod in departed if any(uid == pod.uid for uid, _ in saved)]
        pods = sorted((e for e in entries + gone if e.key.kind == POD), key=lambda pod: pod.uid not in blamed)
        if len(pods) > MOST_PODS:
            self.gaps.append(f"pod logs: only those of {MOST_PODS} of {len(pods)} pods")
        for pod in pods[:MOST_PODS]:
            for status in pod.items("status.initContainerStatuses") + pod.items("status.containerStatuses"):
                container = fields.text(status, "name")
                name, crash = f"logs/{pod.name}/{container}", saved.get((pod.uid, container), "")
                ran_before = bool(fields.mapping(status, "lastState"))
                current = "" if pod in gone else self._fetch(pod, container, previous=False)
                self._write_log(f"{name}.log", current or ("" if ran_before else crash))
                if ran_before:
                    self._write_log(
                        f"{name}.previous.log", self._fetch(pod, container, previous=True) or crash
                    )

    def _operator_logs(self, operators: list[Operator]) -> None:
        for name, path in self._case.log_files.items():
            with path.open("rb") as file:
                file.seek(max(self._case.offsets.get(name, 0), path.stat().st_size - 2 * MOST_LOG_BYTES))
                self._write_log(f"operators/{name}.log", file.read().decode(errors="replace"))
        for operator in operators:
            pod = pod_of(operator, self._store)
            if pod:
                container = fields.text(pod.items("spec.containers")[0], "name")
                self._write_log(
                    f"operators/{operator.name}.log", self._fetch(pod, container, False, self._case.began)
                )
                if any(fields.mapping(each, "lastState") for each in pod.items("status.containerStatuses")):
                    self._write_log(
                        f"operators/{operator.name}.previous.log", self._fetch(pod, container, True)
                    )

    def _fetch(self, pod: Entry, container: str, previous: bool, since: float = 0) -> str:
        if (left := self._deadline - time.monotonic()) <= 0 or self._store.fatal:
            if (gap := "logs: the API server gave no more in time") not in self.gaps:
                self.gaps.append(gap)
            return ""
        seconds = int(time.time() - since) + 2 if since else None
        # A container that never started has no log.
        with logged(f"read the log of {pod.key} for the evidence", Rayk8sError):
            client = self._case.observer.client
            return client.logs(
                pod.key, container, previous=previous, tail=10_000, since=seconds, timeout=min(left, 5)
            )
        return ""


def _event_line(event: Entry) -> str:
    when = event.text("lastTimestamp") or event.text("eventTime") or event.text("metadata.creationTimestamp")
    about = f"{event.text('involvedObject.kind')}/{event.text('involvedObject.name')}"
    return f"{when}  {event.text('type'):<7}  {about}  {event.text('reason')}: {event.text('message')}\n"


def _thinned(lines: list[Object], raw: list[bytes]) -> list[Object]:
    """The newest lines whole and, before them, only what is needed to know the state."""
    room, whole = MOST_FILE_BYTES // 2, 0
    while (room := room - len(raw[-1 - whole])) > 0:
        whole += 1
    older, newer = lines[: len(lines) - whole], lines[len(lines) - whole :]
    return [*reversed(list(_last_versions(older))), *newer]


def _last_versions(lines: list[Object]) -> Iterator[Object]:
    seen = set()
    for line in reversed(lines):
        uid = fields.text(line, "object.metadata.uid")
        if not uid or (uid not in seen and line["type"] != "DELETED" and line["object"]["kind"] != "Event"):
            yield line
        seen.add(uid)
