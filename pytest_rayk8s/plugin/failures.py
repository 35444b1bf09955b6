"""What is done about a failed test: evidence, a short traceback, and word to GitHub Actions."""

from __future__ import annotations

import contextlib
import os
import time
from pathlib import Path
from types import TracebackType
from typing import Any

import pytest

from ..errors import Rayk8sError, SetupError
from ..handles.scope import Scope
from ..health.digest import plain
from ..masking import Redactor
from ..report import evidence, github
from .options import settings_of
from .pool import Pool
from .run import BEGAN

_PACKAGE = str(Path(__file__).parent.parent) + os.sep


def examine(item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport, pool: Pool) -> None:
    scopes = _scopes(pool)
    error = call.excinfo.value if call.excinfo else None
    if not report.failed or not call.excinfo or not error:
        # What a skipped or expectedly failing test leaves unheard is not the next test's fault.
        _forget_alarms(scopes)
        return
    through_us = any(str(frame.path).startswith(_PACKAGE) for frame in call.excinfo.traceback)
    # Anything else that comes from inside this package is a bug of ours, and needs its whole traceback.
    if through_us and isinstance(error, (Rayk8sError, ValueError, TimeoutError, pytest.fail.Exception)):
        _shorten(item, call.excinfo, report)
    if isinstance(error, SetupError) and (first := pool.reported.get(str(error))):
        if call.when == "setup" or "platform has died" in str(error):
            report.longrepr = f"SetupError: {str(error).splitlines()[0]} (in full under {first})"
            return
    elif isinstance(error, SetupError):
        pool.reported[str(error)] = item.nodeid
    diagnosis = f"{type(error).__name__}: {error}"
    for scope in scopes:
        diagnosis = scope.redactor.text(diagnosis)
    where = collect(item, pool, error, diagnosis) if call.when != "teardown" else ""
    if where:
        also = "" if isinstance(error, Rayk8sError) else _state_of(scopes)
        _add_section(report, f"{also}evidence: {where}")
        for properties in (report.user_properties, item.user_properties):
            properties += [("rayk8s_diagnosis", plain(diagnosis.splitlines()[0])), ("rayk8s_evidence", where)]
    if pool.platform and settings_of(item.config).keep == "failed":
        for scope in scopes:
            pool.platform._keep(scope.namespace)
        pool.platform._lease.keep()
    _forget_alarms(scopes)
    details = {
        "message": diagnosis,
        "evidence": where,
        "file": str(item.path),
        "line": _line_of(item, call.excinfo),
    }
    report.rayk8s = details  # type: ignore[attr-defined]


def collect(item: pytest.Item, pool: Pool, error: BaseException | None, diagnosis: str) -> str:
    """Gives where the evidence is, or why there is none. It never raises over the real failure."""
    folder = settings_of(item.config).artifacts / evidence.folder_name(item.nodeid)
    began, offsets = item.stash.get(BEGAN, (time.time(), {}))
    try:
        evidence.begin(folder)
        evidence.write_index(folder, item.nodeid, Redactor().text(diagnosis))
        # The namespace of the failure comes first, and has the folder itself.
        found = [
            (scope, next((f for f in scope.findings if f.error is error), None)) for scope in _scopes(pool)
        ]
        for index, (scope, finding) in enumerate(sorted(found, key=lambda pair: pair[1] is None)):
            scope.learn_secrets()
            facts = (
                repr(pool.platform).strip("<>"),
                scope.namespace,
                scope.provider.logs,
                scope.redactor,
                finding,
            )
            case = evidence.Case(item.nodeid, diagnosis, *facts, began, offsets)
            evidence.Collector(case, folder / scope.namespace if index else folder).collect()
    except Exception as problem:
        return f"none, because collecting it failed: {problem!r}"
    with contextlib.suppress(ValueError):
        folder = folder.relative_to(item.config.invocation_params.dir)
    return f"{folder}{os.sep}"


def tell_github(terminal: Any, reports: list[Any]) -> None:
    workspace = os.environ.get("GITHUB_WORKSPACE", ".")
    for report in reports:
        found = report.rayk8s
        file = os.path.relpath(found["file"], workspace)
        terminal.write_line(github.annotation(file, found["line"], report.nodeid, found["message"]))
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with (
            contextlib.suppress(OSError),
            Path(path).open("a", encoding="utf-8", errors="replace") as summary,
        ):
            # GitHub drops a summary of more than 1 MiB.
            summary.writelines(
                github.summary(r.nodeid, r.rayk8s["message"], r.rayk8s["evidence"]) for r in reports[:40]
            )


def _scopes(pool: Pool) -> list[Scope]:
    """The test's own first."""
    sandboxes = reversed(pool.platform._sandboxes) if pool.platform else ()
    return [scope for sandbox in sandboxes for scope in (sandbox._scope, *sandbox._scope.borrowed)]


def _forget_alarms(scopes: list[Scope]) -> None:
    for scope in scopes:
        scope.findings.clear()
        with scope.store.lock:
            scope.store.tracker.alarms.take_unheard(scope.namespace)


def _state_of(scopes: list[Scope]) -> str:
    """An assertion or a time-out says nothing of the cluster, whose state may well be the cause."""
    lines = []
    for scope in scopes:
        with scope.store.lock:
            tracker = scope.store.tracker
            keys = [
                e.key for e in tracker.world.by_namespace[scope.namespace].values() if tracker.is_work(e.key)
            ]
            verdicts = [(key, tracker.verdict(key)) for key in keys]
        lines += [
            scope.redactor.text(f"{key} is {verdict}\n")
            for key, verdict in verdicts
            if verdict.state != "ready"
        ]
    return plain("".join(lines[:10]))


def _add_section(report: pytest.TestReport, text: str) -> None:
    if hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("rayk8s", text)  # type: ignore[union-attr]
    else:
        report.longrepr = f"{report.longrepr}\n  {text}"


def _shorten(
    item: pytest.Item, excinfo: pytest.ExceptionInfo[BaseException], report: pytest.TestReport
) -> None:
    """End the traceback at the user's line: ours would say nothing, and show arguments that may be secret."""
    if item.config.getoption("fulltrace"):
        return
    users = [frame for frame in excinfo.traceback if not _is_library(str(frame.path))]
    if not users:
        report.longrepr = f"{excinfo.typename}: {excinfo.value}"
        return
    last: TracebackType = users[-1]._rawentry
    last.tb_next = None
    excinfo.value.__suppress_context__ = True
    report.longrepr = item.repr_failure(
        pytest.ExceptionInfo.from_exc_info((excinfo.type, excinfo.value, excinfo.tb))
    )


def _is_library(path: str) -> bool:
    return path.startswith((_PACKAGE, str(Path(os.__file__).parent), "<")) or f"-packages{os.sep}" in path


def _line_of(item: pytest.Item, excinfo: pytest.ExceptionInfo[BaseException]) -> int:
    in_test = [frame.lineno for frame in excinfo.traceback if frame.path == item.path]
    return (in_test[0] if in_test else item.location[1] or 0) + 1
