"""The recordings' scenarios, run live: each must end as it is labelled."""

import json

import pytest

from pytest_rayk8s import WaitFailed, build

from ..support import DATA, SHELL_IMAGE, labelled

pytestmark = pytest.mark.rayk8s(containers=True)
SERVE_CODE = {
    "rayservice-healthy": "from ray import serve\napp = serve.deployment(lambda request: 'hi', name='m').bind()",
    "rayservice-bad-import": "import transformers",
}


def objects_of(folder, label, namespace):
    """What was applied to make the recording, from its first events."""
    lines = [json.loads(line) for line in (folder / "timeline.jsonl").read_text().splitlines()]
    first = {}
    for obj in (line["object"] for line in lines if "kind" in line.get("object", {})):
        first.setdefault(f"{obj['kind']}/{obj['metadata']['name']}", obj)
    chosen = [obj for name, obj in first.items() if name.startswith("ResourceQuota/")] + [
        first[label["target"]]
    ]
    text = json.dumps([{**obj, "metadata": {"name": obj["metadata"]["name"]}} for obj in chosen])
    text = text.replace("offline-kind/base:1", SHELL_IMAGE).replace("/var/scratch", f"/var/{namespace}")
    objects = json.loads(text.replace("rayproject/ray:2.58.0-py311", build.default_ray_image()))
    spec = objects[-1]["spec"]
    if objects[-1]["kind"] == "Job":
        del spec["selector"], spec["template"]["metadata"]
    if code := SERVE_CODE.get(folder.name):
        objects.append(
            {
                "apiVersion": "v1",
                "kind": "ConfigMap",
                "metadata": {"name": "code"},
                "data": {"model.py": code},
            }
        )
    return objects


def run_live(sandbox, folder, label):
    """The state in which the wait ends, and its message."""
    sandbox.apply_all(objects_of(folder, label, sandbox.namespace))
    options = {"status": label["until"], "idle_period": label.get("idle_period"), "timeout": 400}
    try:
        sandbox.wait_for_idle(label["target"], blocked_after=15, **options)
    except WaitFailed as failure:
        return failure.verdict.state, str(failure)
    return "ready", ""


def scenarios():
    for folder, label in labelled(DATA / "traces") + labelled(DATA / "operator-traces"):
        if folder.parent.name == "traces" or (folder.name.startswith("ray") and "v1.7" not in folder.name):
            yield pytest.param(
                folder, label, id=folder.name, marks=[pytest.mark.slow] * folder.name.startswith("ray")
            )


@pytest.mark.parametrize(("folder", "label"), list(scenarios()))
def test_ends_as_labelled(rayk8s, folder, label):
    state, message = run_live(rayk8s, folder, label)
    assert state == label["outcome"], message
    assert any(word in message for word in label["mentions"] or [""]), message
