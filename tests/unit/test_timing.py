import contextvars
import threading

import pytest

from pytest_rayk8s import timing


class Clock:
    now = 0.0

    def __call__(self):
        return self.now


def test_only_the_innermost_activity_is_charged():
    clock = Clock()
    ledger = timing.Ledger(clock)
    clock.now += 100
    with ledger.spending("tests"):
        clock.now += 1
        with timing.spending("clusters"):
            clock.now += 2
            with pytest.raises(TimeoutError), timing.spending("images"):  # noqa: PT012
                clock.now += 4
                raise TimeoutError
            clock.now += 8
        clock.now += 16
    assert ledger.seconds == {"platform": 0, "images": 4, "clusters": 10, "tests": 17}


def test_another_threads_time_is_not_counted_twice():
    clock = Clock()
    ledger = timing.Ledger(clock)

    def wait_for_a_cluster():
        with timing.spending("clusters"):
            clock.now += 5

    with ledger.spending("tests"):
        thread = threading.Thread(target=contextvars.copy_context().run, args=[wait_for_a_cluster])
        thread.start()
        thread.join()
    assert (ledger.seconds["tests"], ledger.seconds["clusters"]) == (5, 0)
