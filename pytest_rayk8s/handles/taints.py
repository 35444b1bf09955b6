"""Reading taints that are written as for `kubectl taint`."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from ..errors import BadInput
from ..fields import Object

Taint = str | Object
_TAINT = re.compile(
    r"(?P<key>[^=:\s]+)(?:=(?P<value>[^:\s]*))?(?::(?P<effect>NoSchedule|PreferNoSchedule|NoExecute))?"
)


def parse_taints(given: Iterable[Taint] | Mapping[str, str]) -> list[Object]:
    if isinstance(given, Mapping):
        given = [f"{key}={value}" for key, value in given.items()]
    if isinstance(given, str):
        given = [given]
    return [_parse_taint(each) for each in given]


def _parse_taint(taint: Taint) -> Object:
    if not isinstance(taint, str):
        return {"effect": "NoSchedule", **taint}
    match = _TAINT.fullmatch(taint)
    if not match:
        raise BadInput(f"a taint is written key=value:NoSchedule, not {taint!r}")
    return {"key": match["key"], "value": match["value"] or "", "effect": match["effect"] or "NoSchedule"}
