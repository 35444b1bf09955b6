"""Small objects, and how to tell whether they are still there."""

from pytest_rayk8s import build
from pytest_rayk8s.model import NAMESPACE, Key


def priority_class(name=None, **metadata):
    return {
        "apiVersion": "scheduling.k8s.io/v1",
        "kind": "PriorityClass",
        "metadata": {"name": name or build.unique("class"), **metadata},
        "value": 5,
    }


def config_map(namespace="default", **metadata):
    metadata = {"name": build.unique("config"), "namespace": namespace, **metadata}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata}


def namespace_key(name):
    return Key(NAMESPACE, "", name)


def stays(client, what):
    """Whether an object exists and nobody has begun to delete it."""
    found = client.find(what if isinstance(what, Key) else Key.of(what))
    return found is not None and "deletionTimestamp" not in found["metadata"]
