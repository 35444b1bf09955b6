"""How cost grows with the number of pods."""

import json
import resource
import sys
import tempfile
import time
from pathlib import Path

from pytest_rayk8s import build
from tests.support import DATA

from .common import bare_watch, ending, kubectl, platform, run

WORKERS = 4


def one_wait(count):
    """Runs in a process of its own, so that CPU time and memory are this wait's."""
    with platform("embedded") as running, running.sandbox() as sandbox:
        node = sandbox.node(cpu=1000, memory="8Ti")
        for _ in range(count):
            sandbox.apply(build.ray_cluster(workers=WORKERS, node_selector={"gate": "open"}))
        pods, store = count * (WORKERS + 1), sandbox._scope.store
        while sum(entry.kind == "Pod" for entry in store.contents(sandbox.namespace).entries) < pods:
            time.sleep(0.5)
        with bare_watch(sandbox, "/api/v1/{}/pods") as events:
            cpu, began = time.process_time(), time.time()
            words = ("wait", "--for=condition=Ready", "pods", "--all", "--timeout=15m")
            peer = ending(lambda: run(*kubectl(sandbox, *words)))
            node.patch({"metadata": {"labels": {"gate": "open"}}})
            sandbox.wait_for_idle(idle_period=0, blocked_after=None, wait_for_exact_units=pods)
            found = {"ours": time.time() - began, "cpu": time.process_time() - cpu}
            found["megabytes"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
        assert peer.result()[0].returncode == 0
        print(json.dumps(found | {"kubectl": peer.result()[1] - began, "last": events[-1]["time"] - began}))


def many_clusters():
    cpu = []
    for count in (20, 200):
        found = json.loads(run(sys.executable, "-m", __name__, count).stdout)
        cpu.append(found["cpu"])
        times = f"last pod ready {found['last']:.1f} s, "
        times += f"ours {found['ours']:.1f} s, kubectl wait {found['kubectl']:.1f} s"
        yield f"{count} clusters: {times}; our CPU {found['cpu']:.2f} s, {found['megabytes']:.0f} MB"
    yield f"our CPU time grows {cpu[1] / cpu[0]:.1f} times"


def dump(pods):
    """Copies of a recorded ready cluster, with real pods of real size."""
    last = {}
    for line in (DATA / "operator-traces/ray-healthy/timeline.jsonl").read_text().splitlines():
        obj = json.loads(line).get("object", {})
        if obj.get("kind") in ("RayCluster", "Pod"):
            last[obj["metadata"]["uid"]] = obj
    text, objects = json.dumps(list(last.values())), []
    for index in range(pods // (len(last) - 1)):
        copy = text.replace('"app', f'"app{index}')
        for uid in last:
            copy = copy.replace(uid, f"{uid}-{index}")
        objects += json.loads(copy)
    return json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}, indent=4)


def explain():
    best = []
    with tempfile.TemporaryDirectory() as folder:
        for pods in (1000, 10_000):
            (path := Path(folder, "dump.json")).write_text(dump(pods))
            times = []
            for _ in range(3):
                began = time.time()
                run(sys.executable, "-m", "pytest_rayk8s.cli", "explain", "--file", path)
                times.append(time.time() - began)
            best.append(sorted(times)[1])
            yield f"{pods} pods ({path.stat().st_size >> 20} MiB): {best[-1]:.2f} s (median of 3)"
    yield f"grows {best[1] / best[0]:.1f} times"


if __name__ == "__main__":
    one_wait(int(sys.argv[1]))
