"""Seeing to it that an open fault fails some test. A subtest, a skip and an xfail close nothing."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator

import pytest

from ..errors import WaitFailed
from ..handles import waits
from ..handles.session import Session
from . import failures
from .pool import Pool
from .run import OWN_SCOPES

_HAS_FAILED: pytest.StashKey[bool] = pytest.StashKey()
#: Set if closing a sandbox has raised during the teardown: where the evidence of that is.
_TEARDOWN_EVIDENCE: pytest.StashKey[str] = pytest.StashKey()


def raise_open(session: Session) -> None:
    """They close only once the report shows that this has really failed the test."""
    if session.unraised:
        raise session.unraised[0]
    for scope in reversed(list(session.scopes)):
        finding = session.find_faults(scope)
        if finding:
            raise finding.error


@contextlib.contextmanager
def tearing_down(item: pytest.Item, pool: Pool, session: Session) -> Iterator[None]:
    def save_evidence(failure: WaitFailed) -> None:
        item.stash[_TEARDOWN_EVIDENCE] = failures.save(item, pool, failure)

    before = session.on_close_failure
    session.on_close_failure = save_evidence
    session.raises_on_close = not item.stash.get(_HAS_FAILED, False)
    # A plugin may run the test again.
    item.stash[_HAS_FAILED] = False
    try:
        yield
    finally:
        session.on_close_failure, session.raises_on_close = before, True
    if session.unraised:
        item.stash.setdefault(_TEARDOWN_EVIDENCE, "")
        raise session.unraised[0]


def examine(
    item: pytest.Item, call: pytest.CallInfo[None], report: pytest.TestReport, pool: Pool, *, is_subtest: bool
) -> None:
    """Deal with the report of a phase that has raised."""
    assert call.excinfo
    is_teardown = call.when == "teardown"
    if is_teardown and _TEARDOWN_EVIDENCE in item.stash and hasattr(report, "wasxfail"):
        # The mark speaks of the test, and this is a sandbox's fault.
        del report.wasxfail
        report.outcome = "failed"
    if not report.failed:
        if hasattr(report, "wasxfail") and not is_subtest:
            _close_if_own(item, call.excinfo.value)
        return
    further = []
    if pool.session and not is_subtest:
        further = _close_all(pool.session, call.excinfo.value)
    if not is_teardown:
        item.stash[_HAS_FAILED] = True
    evidence = item.stash.get(_TEARDOWN_EVIDENCE, "") if is_teardown else None
    failures.describe(item, call, report, pool, further, evidence)


def _close_if_own(item: pytest.Item, error: BaseException) -> None:
    """A test that is expected to fail has been told of its own sandbox's faults, but not for any other."""
    for scope in item.stash.get(OWN_SCOPES, []):
        for finding in scope.findings:
            if finding.error is error:
                scope.store.close_faults(finding.faults)


def _close_all(session: Session, error: BaseException) -> list[WaitFailed]:
    """Close the faults that a failed test's report will show, and give those that `error` leaves out."""
    further = [each for each in session.unraised if each is not error]
    session.unraised.clear()
    for scope in session.scopes:
        for finding in scope.findings:
            if finding.error is error:
                scope.store.close_faults(finding.faults)
        faults = waits.open_faults(scope)
        if faults:
            further.append(waits.finding_for(scope, faults).error)
            scope.store.close_faults(faults)
    return further
