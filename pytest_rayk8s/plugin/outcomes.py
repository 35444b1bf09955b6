"""The hooks around a test's outcome. They do nothing for a test that has no platform."""

from __future__ import annotations

import os
import threading
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

from .matrix import FIXTURE
from .run import NOTES, POOL

if TYPE_CHECKING:
    from .pool import Pool

_TIMER: pytest.StashKey[threading.Timer] = pytest.StashKey()


def _pool_for(item: pytest.Item) -> Pool | None:
    pool = item.config.stash.get(POOL, None)
    # A fixture that was asked for by name at run time shows only in the request.
    names = getattr(getattr(item, "_request", None) or item, "fixturenames", ()) if pool else ()
    return pool if FIXTURE in names else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    """The watch outlives the wait: an error that nothing raised fails the test."""
    yield
    if (pool := _pool_for(item)) and pool.platform:
        for sandbox in list(pool.platform._sandboxes):
            sandbox._scope.raise_unheard()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    report = yield
    if (pool := _pool_for(item)) and (call.excinfo or call.when == "call"):
        from . import failures

        failures.examine(item, call, report, pool)
    return report


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_set_timer(item: pytest.Item, settings: Any) -> None:
    """pytest-timeout's thread method ends the process with no report, so evidence is taken just before."""
    if settings.method == "thread" and FIXTURE in getattr(item, "fixturenames", ()):

        def collect() -> None:
            if pool := _pool_for(item):
                from . import failures

                failures.collect(item, pool, None, f"about to reach pytest-timeout's {settings.timeout:g}s")

        item.stash[_TIMER] = timer = threading.Timer(
            max(settings.timeout - 3, settings.timeout * 0.8), collect
        )
        timer.daemon = True
        timer.start()


@pytest.hookimpl(optionalhook=True, tryfirst=True)
def pytest_timeout_cancel_timer(item: pytest.Item) -> None:
    if timer := item.stash.get(_TIMER, None):
        timer.cancel()


def pytest_terminal_summary(terminalreporter: Any, config: pytest.Config) -> None:
    if notes := config.stash.get(NOTES, []):
        terminalreporter.section("rayk8s")
        for note in dict.fromkeys(notes):
            terminalreporter.write_line(note)
    failed = [*terminalreporter.stats.get("failed", ()), *terminalreporter.stats.get("error", ())]
    ours = [report for report in failed if hasattr(report, "rayk8s")]
    if ours and os.environ.get("GITHUB_ACTIONS") == "true" and not hasattr(config, "workerinput"):
        from . import failures

        failures.tell_github(terminalreporter, ours)
