import json
import queue

import pytest

from pytest_rayk8s.kube.watch import Watch

from .server import PATIENCE, PODS, answer, chunks, hang_up, last_chunk, refuse


def event(change, version):
    return json.dumps({"type": change, "object": {"metadata": {"resourceVersion": version}}}).encode() + b"\n"


def listing(version):
    return answer({"metadata": {"resourceVersion": version}, "items": [{}]})


class Listener:
    def __init__(self):
        self.heard = queue.Queue()

    def listed(self, watch, objects, version):
        self.heard.put(f"listed {objects[0]['kind']} {version}")

    def changed(self, watch, change, obj):
        if change == "UNREADABLE":
            raise KeyError(change)
        self.heard.put(f"{change} {obj['kind']} {obj['metadata']['resourceVersion']}")

    def connected(self, watch):
        self.heard.put("connected")

    def broken(self, watch, error):
        self.heard.put("broken")

    def expect(self, *calls):
        assert tuple(self.heard.get(timeout=PATIENCE) for _ in calls) == calls


@pytest.fixture
def listener():
    return Listener()


@pytest.fixture
def watch(client, listener):
    watch = Watch(client, PODS, "ns", listener)
    yield watch
    watch.stop()
    watch.join(PATIENCE)


def versions(server):
    return [request.query.get("resourceVersion") for request in server.requests]


def test_lists_and_then_follows_from_each_bookmark(server, watch, listener):
    server.script(
        listing("1"), chunks(event("ADDED", "2"), event("BOOKMARK", "3"), then=last_chunk), chunks()
    )
    watch.start()
    listener.expect("listed Pod 1", "connected", "ADDED Pod 2", "connected")
    assert versions(server) == [None, "1", "3"]


@pytest.mark.parametrize("failure", [hang_up, refuse(429), refuse(503)])
def test_resumes_after_a_break_without_listing(server, watch, listener, failure):
    server.script(chunks(event("ADDED", "2"), b'{"type": "DEL', then=hang_up), failure)
    server.script(chunks(event("DELETED", "3")))
    watch.start("1")
    listener.expect("connected", "ADDED Pod 2", "broken", "broken", "connected", "DELETED Pod 3")
    assert versions(server) == ["1", "2", "2"]


def test_resumes_after_a_cut(server, watch, listener):
    server.script(chunks(event("ADDED", "2")), chunks())
    watch.start("1")
    listener.expect("connected", "ADDED Pod 2")
    watch.cut()
    listener.expect("broken", "connected")
    assert versions(server) == ["1", "2"]


@pytest.mark.parametrize("refusal", [refuse(410), refuse(504, "Too large resource version: 5, current: 2")])
def test_lists_again_when_its_version_is_refused(server, watch, listener, refusal):
    server.script(refusal, listing("9"), chunks())
    watch.start("5")
    listener.expect("broken", "listed Pod 9", "connected")
    assert versions(server) == ["5", None, "9"]


@pytest.mark.parametrize(
    "line", [b'{"type": "ERROR", "object": {"code": 500}}\n', b"garbage\n", event("UNREADABLE", "2")]
)
def test_lists_again_after_an_event_that_cannot_be_used(server, watch, listener, line):
    server.script(chunks(line), listing("9"), chunks())
    watch.start("1")
    listener.expect("connected", "broken", "listed Pod 9", "connected")


def test_stopping_is_not_a_break(server, watch, listener):
    server.script(chunks())
    watch.start("1")
    listener.expect("connected")
    watch.stop()
    watch.join(PATIENCE)
    assert listener.heard.empty()
    assert versions(server) == ["1"]
