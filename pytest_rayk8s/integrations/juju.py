"""`juju status` as objects that the rules can judge."""

from __future__ import annotations

import json
import subprocess
from concurrent.futures import TimeoutError as FutureTimeout
from typing import Any

from .. import fields
from ..errors import SetupError
from ..fields import Object
from ..health.rules.juju import GROUP
from ..host.processes import in_background, tail

_TIMEOUT = 60


def client_for(model: Any) -> Any:
    if not isinstance(model, str):
        return model
    try:
        import jubilant
    except ImportError:
        raise SetupError("Juju models need jubilant: pip install 'pytest-rayk8s[juju]'") from None
    return jubilant.Juju(model=model)


def read_status(juju: Any, timeout: float = _TIMEOUT) -> Object:
    # jubilant runs the command with no time-out.
    asking = in_background(lambda: juju.cli("status", "--format", "json"))
    try:
        status = json.loads(asking.result(timeout))
    except FutureTimeout:
        raise SetupError(f"`juju status` gave no answer in {timeout:g}s") from None
    except subprocess.CalledProcessError as error:
        raise SetupError(f"`juju status` failed:\n{tail(error.stderr or '')}") from None
    except (OSError, ValueError) as error:
        raise SetupError(f"`juju status` cannot be read: {error}") from None
    if not isinstance(status, dict):
        raise SetupError("`juju status` did not print a JSON object")
    return status


def as_objects(status: Object, namespace: str, wanted: str | None, life: str) -> list[Object]:
    """`wanted` is the workload status to wait for; `life` sets these objects apart from an earlier wait's."""
    objects = []
    for name, application in fields.mapping(status, "applications").items():
        spec = {"status": wanted or "", "scale": fields.number(application, "scale")}
        said = {"workload": _status(application, "application-status"), "error": _problem(application)}
        objects.append(owner := _object("Application", name, namespace, life, spec, said))
        for unit_name, unit in fields.mapping(application, "units").items():
            spec = {"status": wanted or "", "pod": fields.text(unit, "provider-id")}
            said = {"workload": _status(unit, "workload-status"), "agent": _status(unit, "juju-status")}
            objects.append(
                _object("Unit", unit_name, namespace, life, spec, said | {"error": _problem(unit)})
            )
            reference = {"apiVersion": owner["apiVersion"], "kind": "Application", "name": name}
            objects[-1]["metadata"]["ownerReferences"] = [reference | {"uid": owner["metadata"]["uid"]}]
    return objects


def as_model(objects: list[Object], namespace: str, life: str) -> Object:
    names = [obj["metadata"]["name"] for obj in objects if obj["kind"] == "Application"]
    return _object("Model", namespace, namespace, f"{life}-model", {"applications": names}, {})


def _status(holder: Object, name: str) -> Object:
    return {part: fields.text(holder, name, part) for part in ("current", "message")}


def _problem(holder: Object) -> str:
    return fields.text(holder, "status-error")


def _object(kind: str, name: str, namespace: str, life: str, spec: Object, status: Object) -> Object:
    metadata = {"name": name, "namespace": namespace, "uid": f"{life}-{name}"}
    return {"apiVersion": f"{GROUP}/v1", "kind": kind, "metadata": metadata, "spec": spec, "status": status}
