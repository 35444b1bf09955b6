"""The lines at the end of a run that say where its time went."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ..timing import Activity, Ledger

_LEDGER: pytest.StashKey[Ledger] = pytest.StashKey()
#: What each pytest-xdist worker has spent.
_OF_WORKERS: pytest.StashKey[list[dict[Activity, float]]] = pytest.StashKey()
_WORKER_KEY = "rayk8s_seconds"


def spending(config: pytest.Config, activity: Activity) -> contextlib.AbstractContextManager[None]:
    """Time is counted only for a run that will show it."""
    if config.getoption("verbose", 0) <= 0 and config.getoption("durations", None) is None:
        return contextlib.nullcontext()
    if _LEDGER not in config.stash:
        from ..timing import Ledger

        config.stash[_LEDGER] = Ledger()
    return config.stash[_LEDGER].spending(activity)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    with spending(item.config, "tests"):
        return (yield)


def send_to_controller(config: pytest.Config) -> None:
    if _LEDGER in config.stash and hasattr(config, "workeroutput"):
        config.workeroutput[_WORKER_KEY] = config.stash[_LEDGER].seconds


def take_from_worker(node: Any) -> None:
    seconds = getattr(node, "workeroutput", {}).get(_WORKER_KEY)
    if seconds:
        node.config.stash.setdefault(_OF_WORKERS, []).append(seconds)


def summary(config: pytest.Config) -> list[str]:
    """Empty for a run that has used no platform."""
    of_workers = config.stash.get(_OF_WORKERS, [])
    ledgers = of_workers or ([config.stash[_LEDGER].seconds] if _LEDGER in config.stash else [])
    if not any(seconds["platform"] for seconds in ledgers):
        return []
    from ..timing import MEANINGS

    lines = [f"time, summed over {len(of_workers)} workers:" if len(of_workers) > 1 else "time:"]
    for activity, meaning in MEANINGS.items():
        total = sum(seconds[activity] for seconds in ledgers)
        lines.append(f"  {activity:<9}{total:7.1f}s  {meaning}")
    return lines
