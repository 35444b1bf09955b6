"""Which handle an object gets."""

from __future__ import annotations

from .. import fields
from ..fields import Object
from ..health.rules.wrappers import wrapped_templates
from ..health.traits import traits_of
from ..model import NODE, POD, RAY_CLUSTER, Kind, kind_of
from .cluster import Cluster
from .job import BatchJob, RayJob
from .resource import Node, Pod, Resource
from .scope import Scope
from .service import RayService

_SPECIAL: dict[Kind, type[Resource]] = {
    POD: Pod,
    NODE: Node,
    RAY_CLUSTER: Cluster,
    Kind("ray.io", "RayJob"): RayJob,
    Kind("ray.io", "RayService"): RayService,
}


def handle_for(scope: Scope, obj: Object) -> Resource:
    """A wrapper around one cluster, job or service gives that one's handle."""
    if obj["kind"] != "AppWrapper":
        return _class_of(obj)(scope, obj)
    wrapper = Resource(scope, obj)
    inside = [each for each in wrapped_templates(obj) if _class_of(each) in (Cluster, RayJob, BatchJob)]
    inside = inside or [each for each in wrapped_templates(obj) if _class_of(each) is RayService]
    if len(inside) != 1 or not fields.text(inside[0], "metadata.name"):
        return wrapper
    inner = inside[0] | {"metadata": inside[0]["metadata"] | {"namespace": wrapper.namespace}}
    return _class_of(inner)(scope, inner, wrapper)


def _class_of(obj: Object) -> type[Resource]:
    kind = kind_of(obj)
    if kind in _SPECIAL:
        return _SPECIAL[kind]
    return BatchJob if traits_of(kind).finite else Resource
