"""The judge, on objects that have been damaged."""

import copy
import functools

from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_rayk8s import fields
from pytest_rayk8s.files.objects import load
from pytest_rayk8s.model import SEVERITY
from pytest_rayk8s.report.message import describe
from pytest_rayk8s.waiting.offline import explain

from ..support import DATA, labelled
from ..support.objects import exited, pod

CASES = labelled(DATA / "cases")
DROP = object()
JUNK = st.sampled_from(
    [DROP, None, "", "x", 0, -1, 1.5, 10**30, True, [], [None], ["x"], [{}], {}, {"x": None}]
)


@functools.cache
def objects_of(folder):
    return load(folder / "objects.yaml")


def places(value):
    for key, item in list(value.items() if isinstance(value, dict) else enumerate(value)):
        yield value, key
        if isinstance(item, (dict, list)):
            yield from places(item)


def judge(objects, target=None, at=None):
    verdict = explain(objects, target, None, at).outcome.verdict
    assert verdict.state in SEVERITY
    assert "RuleFailed" not in [cause.reason for cause in (verdict, *verdict.others)], verdict
    assert describe("title", verdict).startswith("title")
    return verdict


@settings(max_examples=400)
@given(st.sampled_from(CASES), st.randoms(use_true_random=False), st.lists(JUNK, min_size=1, max_size=25))
def test_dropped_null_and_retyped_fields(case, random, junk):
    objects = copy.deepcopy(objects_of(case[0]))
    spots = [spot for obj in objects for spot in places(obj)]
    for value in junk:
        holder, key = random.choice(spots)
        if value is DROP and isinstance(holder, dict):
            holder.pop(key, None)
        else:
            holder[key] = None if value is DROP else copy.deepcopy(value)
    judge(objects)


@settings(max_examples=150)
@given(st.sampled_from(CASES), st.randoms(use_true_random=False))
def test_ownership_cycles(case, random):
    objects = copy.deepcopy(objects_of(case[0]))
    for obj in objects:
        owners = random.choices(objects, k=2)
        obj["metadata"]["ownerReferences"] = [
            {"kind": o["kind"], "uid": o["metadata"].get("uid")} for o in owners
        ]
    judge(objects, case[1]["target"])


FAULTS = [
    exited(137, 0, "OOMKilled"),
    {"waiting": {"reason": "CrashLoopBackOff"}},
    {"waiting": {"reason": "ImagePullBackOff"}},
    {"waiting": {"reason": "ContainerCreating"}},
]


@settings(max_examples=150)
@given(
    st.sampled_from([case for case in CASES if case[1]["state"] == "ready"]),
    st.sampled_from(FAULTS),
    st.data(),
)
def test_broken_current_pod_never_leaves_its_target_ready(case, fault, data):
    objects, target, at = objects_of(case[0]), case[1]["target"], fields.parse_time(case[1]["at"])
    result = explain(objects, target, None, at)
    world = result.tracker.world
    running = [
        e for e in world.tree(world.by_key[result.spec.targets[0]].uid) if e.text("status.phase") == "Running"
    ]
    pods = [
        entry.object for entry in running if entry.kind == "Pod" and entry.owners and not entry.terminating
    ]
    if pods and not result.outcome.verdict.final:
        sibling = data.draw(st.sampled_from(pods))
        broken = pod(state=fault) | {"metadata": sibling["metadata"] | {"name": "broken", "uid": "broken"}}
        assert judge([*objects, broken], target, at).state != "ready"
