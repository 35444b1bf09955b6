"""Lending labels and GPUs to a real node, and taking back whatever a sandbox did to nodes.

The ledger of loans is an annotation on the node, so any process with a client can undo them.
"""

from __future__ import annotations

import dataclasses
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from .. import fields
from ..build import GPU
from ..errors import SetupError
from ..fields import Object
from ..kube.client import Client
from ..model import NODE, Key
from .conflicts import again_on_conflict
from .labels import LOANS, MADE_BY

_AMOUNTS = ("capacity", "allocatable")


@dataclass(frozen=True)
class Loan:
    sandbox: str
    labels: Mapping[str, str]
    gpus: int


@dataclass
class _Ledger:
    #: Oldest first. Of two loans of one label, the later one shows.
    loans: list[Loan] = field(default_factory=list)
    #: What the node had before the first loan of each thing; None where it had nothing.
    labels_before: dict[str, str | None] = field(default_factory=dict)
    gpus_before: dict[str, str | None] = field(default_factory=dict)

    @classmethod
    def on(cls, node: Object) -> _Ledger:
        text = fields.text(node, "metadata.annotations", LOANS)
        if not text:
            return cls()
        try:
            stored = json.loads(text)
            loans = [Loan(**loan) for loan in stored["loans"]]
            return cls(loans, dict(stored["labels_before"]), dict(stored["gpus_before"]))
        except (ValueError, KeyError, TypeError) as error:
            raise SetupError(f"the annotation {LOANS} of {Key.of(node)} is damaged: {error!r}") from None

    def add(self, loan: Loan, node: Object) -> None:
        self.loans.append(loan)
        for name in loan.labels:
            self.labels_before.setdefault(name, fields.mapping(node, "metadata.labels").get(name))
        if loan.gpus and not self.gpus_before:
            self.gpus_before = {name: fields.mapping(node, f"status.{name}").get(GPU) for name in _AMOUNTS}

    def remove(self, sandbox: str) -> None:
        self.loans = [loan for loan in self.loans if loan.sandbox != sandbox]

    def as_patch(self) -> Object:
        """What makes a node agree with this ledger."""
        lent_labels = {name: value for loan in self.loans for name, value in loan.labels.items()}
        lent_gpus = sum(loan.gpus for loan in self.loans)
        status = {}
        for amount, before in self.gpus_before.items():
            status[amount] = {GPU: _plus(before, lent_gpus)}
        still_owed = _Ledger(
            self.loans,
            {name: value for name, value in self.labels_before.items() if name in lent_labels},
            self.gpus_before if lent_gpus else {},
        )
        annotation = json.dumps(dataclasses.asdict(still_owed)) if self.loans else None
        metadata = {"labels": self.labels_before | lent_labels, "annotations": {LOANS: annotation}}
        return {"metadata": metadata, "status": status}


def lend(client: Client, node: Key, loan: Loan) -> None:
    _change_ledger(client, node, lambda ledger, live: ledger.add(loan, live))


def take_back(client: Client, sandbox: str) -> dict[Key, str]:
    """Undo the sandbox's loans to real nodes, and delete its simulated ones, whose uids are given."""
    deleted = {}
    nodes, _ = client.list_all(client.api(NODE), metadata_only=True)
    for node in nodes:
        if fields.text(node, "metadata.annotations", MADE_BY) == sandbox:
            uid = fields.text(node, "metadata.uid")
            client.delete(Key.of(node), uid=uid)
            deleted[Key.of(node)] = uid
        elif any(loan.sandbox == sandbox for loan in _Ledger.on(node).loans):
            _change_ledger(client, Key.of(node), lambda ledger, live: ledger.remove(sandbox))
    return deleted


def _plus(quantity: str | None, gpus: int) -> str | None:
    if not gpus:
        return quantity
    return str(int(fields.quantity(quantity) or 0) + gpus)


@again_on_conflict
def _change_ledger(client: Client, key: Key, change: Callable[[_Ledger, Object], None]) -> None:
    node = client.get(key)
    ledger = _Ledger.on(node)
    change(ledger, node)
    patch = ledger.as_patch()
    patch["metadata"]["resourceVersion"] = fields.text(node, "metadata.resourceVersion")
    # A node's status endpoint takes metadata too, so the ledger and what it records change together.
    client.patch(key, patch, "status")
