"""Request bodies that mean the same to a JSON parser and to the YAML parser of server-side apply."""

from __future__ import annotations

import json
import math
import re

from ..errors import BadInput

# JSON allows these raw, but YAML refuses them or reads them as line breaks.
_NOT_RAW_IN_YAML = re.compile(r"[\x7f-\x9f\u2028\u2029\ufeff\ufffe\uffff]")
_SURROGATE = re.compile(r"[\ud800-\udfff]")


def encode(value: object) -> bytes:
    check_json(value)
    # Escaped, an emoji would be a surrogate pair, which YAML does not have.
    text = json.dumps(value, ensure_ascii=False)
    return _NOT_RAW_IN_YAML.sub(lambda match: f"\\u{ord(match[0]):04x}", text).encode()


def check_json(value: object) -> None:
    """Raise `BadInput` with the path and type of what is not JSON. It never shows the value."""
    try:
        _check(value, "")
    except RecursionError:
        raise BadInput(
            "the object cannot be sent as JSON: it contains itself, or is nested too deeply"
        ) from None


def _check(value: object, path: str) -> None:
    if isinstance(value, dict):
        for key, item in value.items():
            _check_scalar(key, f"a key of {path or 'the object'}")
            _check(item, f"{path}.{key}" if path else str(key))
    elif isinstance(value, (list, tuple)):
        for index, item in enumerate(value):
            _check(item, f"{path}[{index}]")
    else:
        _check_scalar(value, path or "the object")


def _check_scalar(value: object, where: str) -> None:
    if isinstance(value, str):
        if value.isascii() or not _SURROGATE.search(value):
            return
        problem = "it is a str with a lone surrogate, which is not Unicode text"
    elif isinstance(value, float):
        if math.isfinite(value):
            return
        problem = "it is a float that is not finite"
    elif value is None or isinstance(value, int):
        return
    else:
        problem = f"its type is {type(value).__name__}"
    raise BadInput(f"{where} cannot be sent as JSON: {problem}")
