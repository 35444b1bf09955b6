"""What a Ray cluster's nodes offer to Ray's own scheduler, as far as its spec tells."""

from __future__ import annotations

import json
import math
from collections.abc import Mapping

from ... import fields
from ...fields import Object
from ...suppressing import logged


def lacking(cluster: Object, wanted: Mapping[str, float]) -> str:
    """What no node of this cluster's spec could ever give, in words; empty if one could, or might."""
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
    """Resources as JSON, which `rayStartParams` holds inside another pair of quotes."""
    parsed = None
    if text:
        with logged("read a list of Ray resources", ValueError, RecursionError):
            parsed = json.loads(text.strip("'\"").replace('\\"', '"'))
    found = (
        {name: fields.quantity(amount) for name, amount in parsed.items()} if isinstance(parsed, dict) else {}
    )
    return {name: amount for name, amount in found.items() if amount is not None}


def _offered(group: Object, name: str) -> float:
    """Infinity where the spec leaves it to Ray to find out."""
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
    is_rays_own = (
        ":" in name or name in ("memory", "object_store_memory") or any("/" in str(key) for key in limits)
    )
    return math.inf if is_rays_own else 0.0
