"""What a Ray cluster's nodes offer to Ray's own scheduler, as far as its spec tells."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping

from ... import fields
from ...fields import Object
from ...suppressing import logged


def lacking(cluster: Object, wanted: Mapping[str, float]) -> str:
    """Describe a wanted resource that no node of this cluster could ever offer.

    Return "" if there is none.
    """
    groups = [fields.mapping(cluster, "headGroupSpec")]
    may_grow = cluster.get("enableInTreeAutoscaling") is True
    for group in fields.items(cluster, "workerGroupSpecs"):
        size = max(fields.number(group, "replicas"), fields.number(group, "minReplicas"))
        if size or (may_grow and fields.number(group, "maxReplicas", default=1)):
            groups.append(group)
    for name, amount in wanted.items():
        most = max(_offered(group, name) for group in groups)
        if amount > most:
            return f"it needs {amount:g} {name}, and no node of its cluster has more than {most:g}"
    return ""


def amounts_in(text: str) -> dict[str, float]:
    """Read Ray resources from JSON. In `rayStartParams` that stands inside another pair of quotes."""
    parsed = None
    if text:
        with logged("read a list of Ray resources", ValueError, RecursionError):
            parsed = json.loads(text.strip("'\"").replace('\\"', '"'))
    if not isinstance(parsed, dict):
        return {}
    found = {name: fields.quantity(amount) for name, amount in parsed.items()}
    return {name: amount for name, amount in found.items() if amount is not None}


def _offered(group: Object, name: str) -> float:
    """Return how much of a resource one node of a group has, or infinity if the spec leaves that to Ray."""
    start = fields.mapping(group, "rayStartParams")
    declared = fields.quantity(fields.dig(group, "resources", name))
    if declared is None and name in ("CPU", "GPU"):
        declared = fields.quantity(start.get(f"num-{name.lower()}s"))
    if declared is None:
        declared = amounts_in(fields.text(start, "resources")).get(name)
    if declared is not None:
        return declared
    main = next(iter(fields.items(group, "template.spec.containers")), {})
    limits = fields.mapping(main, "resources.requests") | fields.mapping(main, "resources.limits")
    if name == "CPU":
        cpus = fields.quantity(limits.get("cpu"))
        return math.inf if cpus is None else math.ceil(cpus)
    if name == "GPU":
        if fields.items(main, "resources.claims"):
            return math.inf
        cards = [amount for key, amount in limits.items() if "gpu" in str(key) or "/mig-" in str(key)]
        return sum(fields.quantity(amount) or 0 for amount in cards)
    # Ray itself names some resources after the machine and its accelerators.
    is_named_by_ray = ":" in name or name in ("memory", "object_store_memory")
    has_accelerator = any("/" in str(key) for key in limits)
    return math.inf if is_named_by_ray or has_accelerator else 0.0
