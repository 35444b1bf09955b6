"""What is done about a failed test: saving evidence, completing its report, and telling GitHub Actions."""

from __future__ import annotations

import os
import time
from pathlib import Path
from typing import Any

import pytest

from ..errors import Rayk8sError, SetupError, WaitFailed
from ..handles.scope import Scope
from ..health.digest import plain
from ..masking import Redactor, inert
from ..report import evidence, github
from ..suppressing import logged
from . import tracebacks
from .options import settings_of
from .pool import Pool
from .run import BEGAN

_MOST_UNREADY_OBJECTS = 10
#: GitHub drops a job summary of more than 1 MiB.
_MOST_SUMMARIES = 40


def complete_report(
    item: pytest.Item,
    call: pytest.CallInfo[None],
    report: pytest.TestReport,
    pool: Pool,
    other_failures: list[WaitFailed],
    saved_at: str | None,
) -> None:
    """Shorten a failed report's traceback, and add the state of the cluster and the path of the evidence.

    During teardown the sandbox is gone, so evidence cannot be saved here. `saved_at` then says where it
    was saved earlier, and is empty if it was not.
    """
    assert call.excinfo
    error = call.excinfo.value
    if tracebacks.is_raised_on_purpose(call.excinfo):
        tracebacks.shorten(item, call.excinfo, report)
    if isinstance(error, SetupError):
        # A platform that cannot start fails every test, and one full message is enough.
        first_test = pool.reported.setdefault(str(error), item.nodeid)
        is_about_platform = call.when == "setup" or "platform has died" in str(error)
        if first_test != item.nodeid and is_about_platform:
            report.longrepr = f"SetupError: {str(error).splitlines()[0]} (in full under {first_test})"
            return

    diagnosis = _diagnosis(pool, error)
    where = save(item, pool, error) if saved_at is None else saved_at
    lines = [f"also {type(each).__name__}: {each}" for each in other_failures]
    if not isinstance(error, Rayk8sError) and not other_failures:
        lines += _what_is_not_ready(pool)
    if where:
        lines.append(f"evidence: {where}")
        properties = [("rayk8s_diagnosis", plain(diagnosis.splitlines()[0])), ("rayk8s_evidence", where)]
        report.user_properties.extend(properties)
        item.user_properties.extend(properties)
    if lines:
        _add_section(report, inert(plain("\n".join(lines))))
    line = tracebacks.failing_line(item, call.excinfo)
    details = {"message": diagnosis, "evidence": where, "file": str(item.path), "line": line}
    report.rayk8s = details  # type: ignore[attr-defined]


def save(item: pytest.Item, pool: Pool, error: BaseException) -> str:
    """Write the evidence and return its path. Under `--rayk8s-keep failed`, also keep the platform."""
    where = collect(item, pool, error, _diagnosis(pool, error))
    if pool.session and settings_of(item.config).keep == "failed":
        pool.session.lease.keep()
        for scope in pool.session.scopes:
            pool.session.keep(scope)
    return where


def collect(item: pytest.Item, pool: Pool, error: BaseException | None, diagnosis: str) -> str:
    """Write the evidence. Return its path or why there is none: raising would hide the test's failure."""
    folder = settings_of(item.config).artifacts / evidence.folder_name(item.nodeid)
    began, offsets = item.stash.get(BEGAN, (time.time(), {}))
    try:
        evidence.begin(folder)
        evidence.write_index(folder, item.nodeid, Redactor().text(diagnosis))
        # The namespace that failed comes first and is written to the folder itself. Others get subfolders.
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
            destination = folder if scope is scopes[0] else folder / scope.namespace
            evidence.Collector(case, destination).collect()
    except Exception as problem:
        return f"none, because collecting it failed: {problem!r}"
    started_in = item.config.invocation_params.dir
    if folder.is_relative_to(started_in):
        folder = folder.relative_to(started_in)
    return f"{folder}{os.sep}"


def report_to_github(terminal: Any, reports: list[Any]) -> None:
    """Print an annotation for each failed report, and add the failures to the job's summary."""
    workspace = os.environ.get("GITHUB_WORKSPACE", ".")
    for report in reports:
        details = report.rayk8s
        file = os.path.relpath(details["file"], workspace)
        terminal.write_line(github.annotation(file, details["line"], report.nodeid, details["message"]))
    summary_path = os.environ.get("GITHUB_STEP_SUMMARY")
    if not summary_path:
        return
    with (
        logged("write the job's summary", OSError),
        Path(summary_path).open("a", encoding="utf-8", errors="replace") as summary,
    ):
        for report in reports[:_MOST_SUMMARIES]:
            summary.write(github.summary(report.nodeid, report.rayk8s["message"], report.rayk8s["evidence"]))


def _scopes(pool: Pool) -> list[Scope]:
    """The open sandboxes and those that they borrow. The newest, which is the test's own, comes first."""
    if not pool.session:
        return []
    scopes: list[Scope] = []
    for scope in reversed(pool.session.scopes):
        scopes += [scope, *scope.borrowed]
    return scopes


def _finding_in(scope: Scope, error: BaseException | None) -> evidence.Finding | None:
    return next((finding for finding in scope.findings if finding.error is error), None)


def _diagnosis(pool: Pool, error: BaseException) -> str:
    diagnosis = f"{type(error).__name__}: {error}"
    for scope in _scopes(pool):
        diagnosis = scope.redactor.text(diagnosis)
    return diagnosis


def _what_is_not_ready(pool: Pool) -> list[str]:
    """An assertion or a time-out says nothing of the cluster, whose state may well be the cause."""
    lines = []
    for scope in _scopes(pool):
        for key, verdict in scope.store.contents(scope.namespace).work.items():
            if verdict.state != "ready":
                lines.append(scope.redactor.text(f"{key} is {verdict}"))
    return lines[:_MOST_UNREADY_OBJECTS]


def _add_section(report: pytest.TestReport, text: str) -> None:
    if hasattr(report.longrepr, "addsection"):
        report.longrepr.addsection("rayk8s", text)  # type: ignore[union-attr]
    else:
        report.longrepr = f"{report.longrepr}\n  {text}"
