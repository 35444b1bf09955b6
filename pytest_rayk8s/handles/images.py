"""Getting a manifest's images ready: the right one, on the nodes, with a token only where one works."""

from __future__ import annotations

from concurrent import futures
from functools import partial

from .. import fields, ray_images, timing
from ..builders.training import TORCH_IMAGE
from ..errors import WaitTimeout
from ..fields import Object
from ..health.rules.wrappers import wrapped_templates
from ..host.processes import in_background
from ..kube import deadline
from ..model import Key, Verdict
from .dropped import keeps_tokens
from .scope import Scope


def prepare_images(scope: Scope, obj: Object) -> None:
    usual = ray_images.default_ray_image()
    chosen = scope.provider.ray_image(usual)
    if chosen != usual:
        ray_images.replace_image(obj, usual, chosen)
    ray_images.replace_image(obj, TORCH_IMAGE, _torch_image(scope))
    with_token = [spec for spec in ray_images.cluster_specs(obj) if ray_images.has_our_token(spec)]
    ray_images.revise_auth(obj, tokens_work=all(keeps_tokens(scope, spec) for spec in with_token[:1]))
    offer_images(scope, obj)


def offer_images(scope: Scope, obj: Object) -> None:
    """Spare the nodes a pull of the images that Ray and training jobs run in this object."""
    chosen = scope.provider.ray_image(ray_images.default_ray_image())
    parts = [obj, *wrapped_templates(obj)]
    is_workload = any(_is_ml_workload(each) for each in parts)
    containers = [each for part in fields.nested(obj) for each in fields.items(part, "containers")]
    containers += [fields.mapping(each, "spec.trainer") for each in parts]
    may_pull = {fields.text(container, "image"): _uses_a_copy(container) for container in containers}
    for image in sorted(may_pull):
        if image and (is_workload or image == chosen):
            _offer(scope, Key.of(obj), image, may_pull[image])


def _torch_image(scope: Scope) -> str:
    return scope.provider.settings.images.get("torch", TORCH_IMAGE)


def _is_ml_workload(obj: Object) -> bool:
    """Not a training runtime, whose image is often replaced by the job's, and has many gigabytes."""
    group = fields.text(obj, "apiVersion").partition("/")[0]
    return group in ("ray.io", "kubeflow.org") or obj.get("kind") == "TrainJob"


def _uses_a_copy(container: Object) -> bool:
    """Whether its node would pull the image just once. Under the other policies our pull is no help."""
    name = fields.text(container, "image").rpartition("/")[2]
    usual_policy = "IfNotPresent" if ":" in name and not name.endswith(":latest") else "Always"
    return (container.get("imagePullPolicy") or usual_policy) == "IfNotPresent"


def _offer(scope: Scope, key: Key, image: str, may_pull: bool) -> None:
    loading = in_background(partial(scope.provider.offer_image, image, may_pull=may_pull))
    with timing.spending("images"):
        futures.wait([loading], deadline.left(3600))
    if not loading.done():
        message = f"the image {image} is still being pulled or loaded into the cluster"
        raise WaitTimeout(
            f"{key} was not applied in time: {message}", Verdict("waiting", "LoadingImage", message)
        )
    loading.result()
