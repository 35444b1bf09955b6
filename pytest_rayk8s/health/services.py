"""A Service is configuration, so it has no rule and is not watched. A wait on one checks where it leads."""

from __future__ import annotations

from .. import fields
from ..model import POD, Kind, Verdict
from .entry import Entry
from .replicas import is_current
from .subject import Subject

SERVICE = Kind("", "Service")


def service(obj: Subject) -> Verdict:
    """An address is never waited for, since kind gives none to a LoadBalancer."""
    selector = obj.mapping("spec.selector")
    if obj.owners or not selector:
        return obj.ready("Exists")
    pods = [pod for pod in obj.every(POD) if pod.namespace == obj.namespace and is_current(pod)]
    alike = [pod for pod in pods if selector.keys() <= pod.mapping("metadata.labels").keys()]
    selected = [pod for pod in alike if all(pod.label(name) == selector[name] for name in selector)]
    if alike and not selected:
        wanted = ", ".join(f"{name}={value}" for name, value in selector.items())
        found = ", ".join(f"{name}={alike[0].label(name)}" for name in selector)
        return obj.blocked(
            "NoPodSelected", f"its selector {wanted} matches no pod; {alike[0].key} has {found}"
        )
    names = {name for pod in selected for name in _port_names(pod)}
    for port in obj.items("spec.ports"):
        target = port.get("targetPort")
        if selected and isinstance(target, str) and not target.isdecimal() and target not in names:
            return obj.blocked("NoSuchPort", f"its targetPort {target} is the name of no port of its pods")
    return obj.ready("Exists")


def _port_names(pod: Entry) -> list[str]:
    containers = pod.items("spec.containers") + pod.items("spec.initContainers")
    return [fields.text(port, "name") for each in containers for port in fields.items(each, "ports")]
