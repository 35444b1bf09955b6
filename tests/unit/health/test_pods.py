"""Pods."""

from pytest_rayk8s.model import Key

from ...support.objects import (
    Clock,
    brief,
    condition,
    make,
    pod,
    verdict_of,
)


def node(*conditions, name="n", **rest):
    obj = make("v1", "Node", name, status={"conditions": list(conditions)}) | rest
    del obj["metadata"]["namespace"]
    return obj


def test_pod_is_blocked_while_a_node_that_we_saw_go_is_gone():
    own, other = node(condition("Ready")), node(condition("Ready"), name="other")
    clock = Clock(pod(), own, other)

    def judged():
        return brief(clock.tracker.verdict(Key.of(pod())))

    clock.feed({"type": "DELETED", "object": other})
    assert judged() == ("ready", "Ready")
    clock.feed({"type": "DELETED", "object": own})
    assert judged() == ("blocked", "NodeDeleted")
    own["metadata"]["uid"] = "again"
    clock.put(own)
    assert judged() == ("ready", "Ready")


def test_pod_whose_node_was_never_seen_is_ready():
    assert verdict_of(pod()).state == "ready"
    assert verdict_of(pod(), node(condition("Ready"), name="other")).state == "ready"
