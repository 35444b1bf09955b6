"""A default StorageClass whose volumes hold nothing. Kubernetes' own controller binds them."""

from __future__ import annotations

import logging

from .. import fields
from ..errors import Rayk8sError
from ..fields import Object
from ..kube.client import Client
from ..kube.watch import Watch
from ..model import Key, Kind
from ..suppressing import logged

logger = logging.getLogger(__name__)
_CLAIM = Kind("", "PersistentVolumeClaim")
_VOLUME = Kind("", "PersistentVolume")
_PROVISIONER = "rayk8s.dev/simulated"
_WANTED_PROVISIONER = "volume.kubernetes.io/storage-provisioner"
_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_STORAGE_CLASS = {
    "apiVersion": "storage.k8s.io/v1",
    "kind": "StorageClass",
    # kind's has this name too.
    "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}},
    "provisioner": _PROVISIONER,
    "volumeBindingMode": "Immediate",
}


class Provisioner:
    def __init__(self, client: Client) -> None:
        self._client = client

    def start(self) -> None:
        self._client.apply(_STORAGE_CLASS)
        for kind in (_CLAIM, _VOLUME):
            Watch(self._client, self._client.api(kind), None, self).start()

    def listed(self, watch: Watch, objects: list[Object], version: str) -> None:
        for obj in objects:
            self.changed(watch, "ADDED", obj)

    def changed(self, watch: Watch, change: str, obj: Object) -> None:
        if change == "DELETED" or fields.text(obj, "metadata.deletionTimestamp"):
            return
        with logged(f"provide for {Key.of(obj)}", Rayk8sError):
            if watch.api.kind == _CLAIM and _needs_volume(obj):
                self._client.apply(_volume_for(obj))
            elif watch.api.kind == _VOLUME and _should_be_deleted(obj):
                self._client.delete(Key.of(obj), uid=fields.text(obj, "metadata.uid"))

    def connected(self, watch: Watch) -> None:
        logger.info("watching %s", watch.api.plural)

    def broken(self, watch: Watch, error: Exception) -> None:
        logger.warning("the watch on %s broke: %s", watch.api.plural, error)


def _needs_volume(claim: Object) -> bool:
    is_ours = fields.text(claim, "metadata.annotations", _WANTED_PROVISIONER) == _PROVISIONER
    return is_ours and not fields.text(claim, "spec.volumeName")


def _should_be_deleted(volume: Object) -> bool:
    is_ours = fields.text(volume, "metadata.annotations", _PROVISIONED_BY) == _PROVISIONER
    is_kept = fields.text(volume, "spec.persistentVolumeReclaimPolicy") == "Retain"
    return is_ours and not is_kept and fields.text(volume, "status.phase") == "Released"


def _volume_for(claim: Object) -> Object:
    metadata, wanted = claim["metadata"], claim["spec"]
    spec = {
        "storageClassName": wanted["storageClassName"],
        "accessModes": wanted["accessModes"],
        "volumeMode": wanted["volumeMode"],
        "capacity": {"storage": wanted["resources"]["requests"]["storage"]},
        "claimRef": {name: metadata[name] for name in ("namespace", "name", "uid")},
        "persistentVolumeReclaimPolicy": "Delete",
        # Not a hostPath, whose folder the controller manager might remove from this machine.
        "csi": {"driver": "simulated.rayk8s.dev", "volumeHandle": metadata["uid"]},
    }
    return {
        "apiVersion": "v1",
        "kind": _VOLUME.name,
        "metadata": {"name": f"pvc-{metadata['uid']}", "annotations": {_PROVISIONED_BY: _PROVISIONER}},
        "spec": spec,
    }
