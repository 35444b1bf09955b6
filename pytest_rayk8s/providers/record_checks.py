"""What a platform's record must hold, so that a damaged one is refused where it is read."""

from __future__ import annotations

import json
from typing import Any

_TYPES: dict[str, type | tuple[type, ...]] = {
    "provider": str,
    "stack": str,
    "fingerprint": str,
    "contents": (dict, type(None)),
    "run": str,
    "created": (int, float),
    "ready": bool,
    "kept": bool,
    "changed": bool,
    "kubernetes": str,
    "operators": list,
    "details": dict,
}
_YEAR_9999 = 253_370_764_800


def check_fields(stored: dict[str, Any]) -> None:
    """Raise a `ValueError` that names the first field of `stored`, a record's JSON, that cannot be used."""
    for name, wanted in _TYPES.items():
        if name in stored and not isinstance(stored[name], wanted):
            raise ValueError(f"{name} is {json.dumps(stored[name])[:40]}")
    if not 0 <= stored.get("created", 0) < _YEAR_9999:
        raise ValueError("created is not a time")
    for operator in stored.get("operators", []):
        if not isinstance(operator, dict) or not isinstance(operator.get("name"), str):
            raise ValueError("one of its operators has no name")
    for name in ("run", "details"):
        _check_no_null(name, stored.get(name, ""))


def _check_no_null(where: str, value: object) -> None:
    """Refuse nulls in values that become paths, addresses and commands."""
    if value is None:
        raise ValueError(f"{where} is null")
    if isinstance(value, str) and "\0" in value:
        raise ValueError(f"{where} holds a null character")
    if isinstance(value, dict):
        for name, inner in value.items():
            _check_no_null(f"{where}.{name}", inner)
