"""What is done about a failed test: evidence, a short traceback, and word to GitHub Actions."""

from __future__ import annotations

import os
import time
from pathlib import Path
from types import TracebackType
from typing import Any

import pytest

from ..errors import Rayk8sError, SetupError, WaitFailed
from ..handles.scope import Scope
from ..health.digest import plain
from ..masking import Redactor, inert
from ..report import evidence, github
from ..suppressing import logged
from .options import settings_of
from .pool import Pool
from .run import BEGAN

_PACKAGE = str(Path(__file__).parent.parent) + os.sep


def describe(
    item: pytest.Item,
    call: pytest.CallInfo[None],
    report: pytest.TestReport,
    pool: Pool,
    further: list[WaitFailed],
    saved_at: str | None,
) -> None:
    """Complete a failed report. `saved_at` is given if it is too late to save evidence."""
    assert call.excinfo
    error = call.excinfo.value
    through_us = any(str(frame.path).startswith(_PACKAGE) for frame in call.excinfo.traceback)
    # Anything else that comes from inside this package is a bug of ours, and needs its whole traceback.
    if through_us and isinstance(error, (Rayk8sError, ValueError, TimeoutError, pytest.fail.Exception)):
        _shorten(item, call.excinfo, report)
    if isinstance(error, SetupError):
        first = pool.reported.setdefault(str(error), item.nodeid)
        if first != item.nodeid and (call.when == "setup" or "platform has died" in str(error)):
            report.longrepr = f"SetupError: {str(error).splitlines()[0]} (in full under {first})"
            return

    diagnosis = _diagnosis(pool, error)
    where = save(item, pool, error) if saved_at is None else saved_at
    lines = [f"also {type(each).__name__}: {each}" for each in further]
    if not isinstance(error, Rayk8sError) and not further:
        lines += _what_is_not_ready(pool)
    if where:
        lines.append(f"evidence: {where}")
        for properties in (report.user_properties, item.user_properties):
            properties += [("rayk8s_diagnosis", plain(diagnosis.splitlines()[0])), ("rayk8s_evidence", where)]
    if lines:
        _add_section(report, inert(plain("\n".join(lines))))
    line = _line_of(item, call.excinfo)
    details = {"message": diagnosis, "evidence": where, "file": str(item.path), "line": line}
    report.rayk8s = details  # type: ignore[attr-defined]


def save(item: pytest.Item, pool: Pool, error: BaseException) -> str:
    """Write the evidence, keep what the options say to keep, and give where the evidence is."""
    where = collect(item, pool, error, _diagnosis(pool, error))
    if pool.session and settings_of(item.config).keep == "failed":
        pool.session.lease.keep()
        for scope in pool.session.scopes:
            pool.session.keep(scope)
    return where


def collect(item: pytest.Item, pool: Pool, error: BaseException | None, diagnosis: str) -> str:
    """Gives where the evidence is, or why there is none. It never raises over the real failure."""
    folder = settings_of(item.config).artifacts / evidence.folder_name(item.nodeid)
    began, offsets = item.stash.get(BEGAN, (time.time(), {}))
    try:
        evidence.begin(folder)
        evidence.write_index(folder, item.nodeid, Redactor().text(diagnosis))
        # The namespace of the failure comes first, and has the folder itself.
        scopes = sorted(_scopes(pool), key=lambda scope: _finding_in(scope, error) is None)
        for scope in scopes:
            scope.provider.observer.learn_secrets(scope.namespace)
            case = evidence.Case(
                test=item.nodeid,
                diagnosis=diagnosis,
                platform=repr(pool.platform).strip("<>"),
                namespace=scope.namespace,
                observer=scope.provider.observer,
                log_files=scope.provider.logs.files,
                redactor=scope.redactor,
                finding=_finding_in(scope, error),
                began=began,
                offsets=offsets,
            )
            evidence.Collector(case, folder if scope is scopes[0] else folder / scope.namespace).collect()
    except Exception as problem:
        return f"none, because collecting it failed: {problem!r}"
    started_in = item.config.invocation_params.dir
    return f"{folder.relative_to(started_in) if folder.is_relative_to(started_in) else folder}{os.sep}"


def tell_github(terminal: Any, reports: list[Any]) -> None:
    workspace = os.environ.get("GITHUB_WORKSPACE", ".")
    for report in reports:
        found = report.rayk8s
        file = os.path.relpath(found["file"], workspace)
        terminal.write_line(github.annotation(file, found["line"], report.nodeid, found["message"]))
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with (
            logged("write the job's summary", OSError),
            Path(path).open("a", encoding="utf-8", errors="replace") as summary,
        ):
            # GitHub drops a summary of more than 1 MiB.
            summary.writelines(
                github.summary(r.nodeid, r.rayk8s["message"], r.rayk8s["evidence"]) for r in reports[:40]
            )


def _scopes(pool: Pool) -> list[Scope]:
    """The test's own first."""
    own = reversed(pool.session.scopes) if pool.session else ()
    return [each for scope in own for each in (scope, *scope.borrowed)]


def _finding_in(scope: Scope, error: BaseException | None) -> evidence.Finding | None:
    return next((finding for finding in scope.findings if finding.error is error), None)


def _diagnosis(pool: Pool, error: BaseException) -> str:
    diagnosis = f"{type(error).__name__}: {error}"
    for scope in _scopes(pool):
        diagnosis = scope.redactor.text(diagnosis)
    return diagnosis


def _what_is_not_ready(pool: Pool) -> list[str]:
    """An assertion or a time-out says nothing of the cluster, whose state may well be the cause."""
    lines = [
        scope.redactor.text(f"{key} is {verdict}")
        for scope in _scopes(pool)
        for key, verdict in scope.store.contents(scope.namespace).work.items()
        if verdict.state != "ready"
    ]
    return lines[:10]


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
    last: TracebackType = excinfo.tb
    while last.tb_next and last.tb_frame is not users[-1].frame.raw:
        last = last.tb_next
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
