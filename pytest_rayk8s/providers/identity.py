"""Telling clusters apart by what they are, since an address may be a relay's or may be used again."""

from __future__ import annotations

import hashlib
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from .. import fields
from ..errors import Rejected
from ..model import NAMESPACE, Key
from ..suppressing import logged

if TYPE_CHECKING:
    from ..kube.client import Client


@dataclass(frozen=True)
class Identity:
    """Each field is empty where the credentials cannot learn it."""

    #: Of the namespace kube-system. Embedded platforms that start from one saved state share it.
    uid: str = ""
    #: A digest of the certificate authority.
    authority: str = ""
    #: A digest of the address, which counts only where nothing else is known.
    address: str = ""

    @classmethod
    def of_cluster(cls, client: Client) -> Identity:
        connection = client.transport.connection
        uid = ""
        with logged("read the namespace kube-system", Rejected):
            uid = fields.text(client.get(Key(NAMESPACE, "", "kube-system")), "metadata.uid")
        trusted = connection.tls.get_ca_certs(binary_form=True)
        # Many authorities are the system's, which say nothing about this cluster.
        authority = _digest(trusted[0]) if len(trusted) == 1 else ""
        return cls(uid, authority, _digest(connection.server.encode()))

    @classmethod
    def of_authority(cls, certificate: Path) -> Identity:
        return cls(authority=_digest(ssl.PEM_cert_to_DER_cert(certificate.read_text())))

    def matches(self, other: Identity) -> bool:
        answers = []
        if self.uid and other.uid:
            answers.append(self.uid == other.uid)
        if self.authority and other.authority:
            answers.append(self.authority == other.authority)
        if answers:
            return all(answers)
        return bool(self.address) and self.address == other.address


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]
