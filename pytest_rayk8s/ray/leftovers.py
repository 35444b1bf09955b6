"""What a test may have left running inside a Ray cluster."""

from __future__ import annotations

from urllib.parse import urlencode

from .. import fields
from ..fields import Object
from .jobs import JobApi

_ENDED = ("SUCCEEDED", "FAILED", "STOPPED")


def running_jobs(api: JobApi) -> list[Object]:
    """Those that were submitted, and drivers that were started in another way."""
    return [job for job in api.read("/api/jobs/") if job.get("status") not in _ENDED]


def live_nodes(api: JobApi) -> set[str]:
    """The ids of the nodes that Ray holds to be alive."""
    return {fields.text(node, "node_id") for node in _listed(api, "nodes", unless_state="DEAD")}


def lasting_things(api: JobApi) -> set[str]:
    """The detached actors, such as Serve's, and placement groups, which outlive the job that made them."""
    things = set()
    for actor in _listed(api, "actors", unless_state="DEAD"):
        class_name = fields.text(actor, "class_name")
        # Ray's own are a job's supervisor, and its libraries' bookkeepers in namespaces that begin with _.
        is_rays_own = class_name == "JobSupervisor" or fields.text(actor, "ray_namespace").startswith("_")
        if actor.get("is_detached") and not is_rays_own:
            things.add(f"the detached actor {actor.get('name') or class_name}")
    for group in _listed(api, "placement_groups", unless_state="REMOVED"):
        if group.get("is_detached"):
            things.add(f"the detached placement group {group.get('name') or group.get('placement_group_id')}")
    return things


def _listed(api: JobApi, resource: str, *, unless_state: str) -> list[Object]:
    """Through Ray's state API."""
    condition = {"filter_keys": "state", "filter_predicates": "!=", "filter_values": unless_state}
    query = urlencode({"detail": "true", "limit": "10000", **condition})
    return fields.items(api.read(f"/api/v0/{resource}?{query}"), "data.result.result")
