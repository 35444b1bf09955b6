"""The lines at the end of a run that say where its time went."""

from __future__ import annotations

import contextlib
from collections.abc import Generator
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from ..timing import Activity, Ledger

_LEDGER: pytest.StashKey[Ledger] = pytest.StashKey()
#: The seconds that each pytest-xdist worker has spent on each activity.
_OF_WORKERS: pytest.StashKey[list[dict[Activity, float]]] = pytest.StashKey()
_WORKER_KEY = "rayk8s_seconds"


def spending(config: pytest.Config, activity: Activity) -> contextlib.AbstractContextManager[None]:
    """Count the block's time towards `activity`, but only under `-v` or `--durations`, which show it."""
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


def _seconds_of_each_process(config: pytest.Config) -> list[dict[Activity, float]]:
    if _OF_WORKERS in config.stash:
        return config.stash[_OF_WORKERS]
    if _LEDGER in config.stash:
        return [config.stash[_LEDGER].seconds]
    return []


def summary(config: pytest.Config) -> list[str]:
    """The lines to print. There are none for a run that has used no platform."""
    ledgers = _seconds_of_each_process(config)
    if not any(seconds["platform"] for seconds in ledgers):
        return []
    from ..timing import MEANINGS

    heading = f"time, summed over {len(ledgers)} workers:" if len(ledgers) > 1 else "time:"
    lines = [heading]
    for activity, meaning in MEANINGS.items():
        total = sum(seconds[activity] for seconds in ledgers)
        lines.append(f"  {activity:<9}{total:7.1f}s  {meaning}")
    return lines
