"""Timeline lines: everything that a verdict depends on, in the form in which it is fed and stored."""

from __future__ import annotations

from .. import fields
from ..fields import Object
from ..health.world import Operator
from ..model import Key, Kind


def key_to_json(key: Key) -> Object:
    return {"group": key.kind.group, "kind": key.kind.name, "namespace": key.namespace, "name": key.name}


def key_from_json(value: object) -> Key:
    kind = Kind(fields.text(value, "group"), fields.text(value, "kind"))
    return Key(kind, fields.text(value, "namespace"), fields.text(value, "name"))


def operator_line(operator: Operator) -> Object:
    return {
        "type": "OPERATOR",
        "name": operator.name,
        "kinds": [{"group": kind.group, "kind": kind.name} for kind in operator.kinds],
        "deployment": key_to_json(operator.deployment) if operator.deployment else None,
        "down": operator.down,
        "log": operator.log,
    }


def operator_from(line: Object) -> Operator:
    return Operator(
        fields.text(line, "name"),
        tuple(key_from_json(kind).kind for kind in fields.items(line, "kinds")),
        key_from_json(line["deployment"]) if line.get("deployment") else None,
        fields.text(line, "down"),
        fields.text(line, "log"),
    )
