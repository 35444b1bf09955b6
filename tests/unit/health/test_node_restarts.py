"""A node that loses power ends every container on it. That is no crash of theirs."""

from pytest_rayk8s.model import Key

from ...support.objects import Clock, brief, exited, pod


def after_exits(*ends):
    clock = Clock(pod())
    for count, (code, reason) in enumerate(ends, 1):
        clock.at(10 * count).put(pod(last=exited(code, 10 * count, reason), restarts=count))
    return clock.tracker.verdict(Key.of(pod()))


POWER_CUT, CRASH = (255, "Unknown"), (255, "Error")


def test_power_cuts_are_no_crash_loop():
    assert after_exits(POWER_CUT, POWER_CUT).state == "ready"
    assert after_exits(POWER_CUT, CRASH).state == after_exits(CRASH, POWER_CUT).state == "ready"


def test_the_containers_own_exits_still_add_up():
    assert brief(after_exits(CRASH, POWER_CUT, CRASH)) == ("error", "CrashLoopBackOff")
