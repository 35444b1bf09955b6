"""The part of installing a component that needs no cluster, and so can run while kind makes one."""

from __future__ import annotations

from pathlib import Path
from typing import NamedTuple

from ... import fields
from ...host import golang
from ...settings import Settings
from ...stacks import Component, edits
from ...stacks.render import render
from .. import in_cluster
from ..base import OwnProvider
from . import images, pulling
from .engine import Engine


class Archive(NamedTuple):
    path: Path
    image: str


class Staged(NamedTuple):
    prepared: in_cluster.Prepared
    #: None if the nodes must pull the operator's image.
    archive: Archive | None


def stage(provider: OwnProvider, engine: Engine, component: Component) -> Staged:
    """Render the component's manifests, and write its operator's image to an archive."""
    path = provider.folder / f"{component.name}.tar"
    if component.binary or component.build_image:
        image = images.from_program(component.name, _program_of(component), path)
        return Staged(in_cluster.prepare(provider, component, image), Archive(path, image))

    prepared = in_cluster.prepare(provider, component, component.tagged_image)
    _, objects = prepared
    deployment = edits.operator_of(objects)
    image = edits.manager_of(deployment)["image"] if deployment else ""
    if not image or not pulling.held_or_left_to_nodes(engine, image):
        return Staged(prepared, None)
    images.save(engine, image, path)
    return Staged(prepared, Archive(path, image))


def operator_image(component: Component, settings: Settings) -> str:
    """The image that `stage` copies from the engine. Empty if it makes the image from a program."""
    if component.binary or component.build_image:
        return ""
    if component.tagged_image:
        return component.tagged_image
    deployment = edits.operator_of(render(component, settings.mirror, prefer_module=False))
    return fields.text(edits.manager_of(deployment), "image") if deployment else ""


def _program_of(component: Component) -> Path:
    return component.binary or golang.build(component.module, component.version, component.package, "linux")
