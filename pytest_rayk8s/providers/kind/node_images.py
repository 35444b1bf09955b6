"""Copying the engine's images to a cluster's nodes, each only once."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import filelock

from ...host.cache import progress
from ...host.processes import together
from . import images, loading
from .engine import Engine

_ASK_EVERY = 0.5


@dataclass(frozen=True)
class NodeImages:
    engine: Engine
    #: The platform's folder, for locks and archives.
    folder: Path

    def copy(self, image: str, id: str, nodes: Sequence[str]) -> None:
        """Copy the image, whose id in the engine is `id`, to those of the nodes that lack it."""
        with self._lock(id):
            lacking = [node for node in nodes if not images.is_on(self.engine, node, image, id)]
            if lacking:
                self._send(image, id, lambda: lacking)

    def copy_to_new_nodes(self, image: str, id: str, nodes: Sequence[str], given_up: threading.Event) -> None:
        """Like `copy`, while kind is still making the nodes. It ends early once `given_up` is set."""
        with self._lock(id):
            self._send(image, id, partial(self._once_they_answer, nodes, given_up))

    def unpack_on_new_nodes(
        self, image: str, id: str, nodes: Sequence[str], given_up: threading.Event
    ) -> None:
        """Like `copy_to_new_nodes`, for nodes whose own image holds this one."""
        with self._lock(id):
            answering = self._once_they_answer(nodes, given_up)
            together(*(partial(loading.unpack, self.engine, node, image) for node in answering))

    def load(self, archive: Path, image: str, nodes: Sequence[str]) -> None:
        together(*(partial(loading.load, self.engine, node, archive, image) for node in nodes))

    def _once_they_answer(self, nodes: Sequence[str], given_up: threading.Event) -> Sequence[str]:
        while not all(images.can_take_images(self.engine, node) for node in nodes):
            if given_up.wait(_ASK_EVERY):
                return []
        return nodes

    def _lock(self, id: str) -> filelock.BaseFileLock:
        # Workers of one run ask for the same image at the same time.
        return filelock.FileLock(self.folder / f"image-{id[:16]}.lock")

    def _send(self, image: str, id: str, get_nodes: Callable[[], Sequence[str]]) -> None:
        progress.info("loading %s into the cluster", image)
        with tempfile.TemporaryDirectory(dir=self.folder) as folder:
            archive = Path(folder, "image.tar")
            images.save(self.engine, image, archive)
            nodes = get_nodes()
            self.load(archive, image, nodes)
        for node in nodes:
            images.mark(self.engine, node, image, id)
