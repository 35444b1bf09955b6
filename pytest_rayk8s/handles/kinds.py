"""Which handle an object gets."""

from __future__ import annotations

from .. import fields
from ..fields import Object
from ..health.rules.wrappers import wrapped_templates
from ..health.traits import traits_of
from ..model import POD, RAY_CLUSTER, Kind, kind_of
from .cluster import Cluster
from .job import Job, RayJob
from .resource import Pod, Resource
from .scope import Scope

_SPECIAL: dict[Kind, type[Resource]] = {POD: Pod, RAY_CLUSTER: Cluster, Kind("ray.io", "RayJob"): RayJob}


def handle_for(scope: Scope, obj: Object) -> Resource:
    """A wrapper around one cluster or job gives that one's handle."""
    if obj["kind"] != "AppWrapper":
        return _class_of(obj)(scope, obj)
    wrapper = Resource(scope, obj)
    inside = [each for each in wrapped_templates(obj) if _class_of(each) not in (Resource, Pod)]
    if len(inside) != 1 or not fields.text(inside[0], "metadata.name"):
        return wrapper
    inner = inside[0] | {"metadata": inside[0]["metadata"] | {"namespace": wrapper.namespace}}
    return _class_of(inner)(scope, inner, wrapper)


def _class_of(obj: Object) -> type[Resource]:
    kind = kind_of(obj)
    if kind in _SPECIAL:
        return _SPECIAL[kind]
    return Job if traits_of(kind).finite else Resource
