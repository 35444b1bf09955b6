"""Keeping secrets out of messages and evidence."""

from __future__ import annotations

import base64
import contextlib
import json
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from .. import fields
from ..fields import Object
from ..model import Verdict
from .messages import rewrite_messages

MASK = "[redacted]"
_WORDS = r"passw(?:or)?d|passphrase|secret|token|credential|api[_-]?key|access[_-]?key|private[_-]?key"
_SECRET_NAME = re.compile(rf"{_WORDS}|(?:^|[_-])(?:key|pwd|pass|auth|dsn)$", re.I)
# Such a name points at a secret, or merely sounds like one.
_HARMLESS_NAME = re.compile(r"(name|ref|path|file|dir|mode|seconds|secrets|tokens|type)$|tokenizer", re.I)
_ASSIGNMENT = re.compile(
    rf"""(?P<name>[\w.-]{{0,64}}(?:{_WORDS})[\w.-]{{0,64}})(?P<between>\\?["']?(?:=|: +)\\?["']?)"""
    r"""(?P<value>[^\s"'\\,;]+)""",
    re.I,
)
_SHAPES = (
    re.compile(r"()-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|$)", re.S),
    re.compile(r"(\b(?:Bearer|Basic) )[\w.~+/=-]{12,}"),
    re.compile(r"()\beyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*"),
    re.compile(r"(://[^\s/:@]*:)[^\s/@]+(?=@)"),
    re.compile(r"(client-key-data\"?: *\"?)[\w+/=]+"),
    re.compile(rf"(--[\w-]{{0,40}}(?:{_WORDS}) )[^\s-]\S*", re.I),
    re.compile(r"()\b(?:gh[pousr]_\w{30,}|hf_\w{30,}|AKIA[A-Z0-9]{16}|sk-[\w-]{30,})"),
)
_SHORTEST = 6
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def looks_secret(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _HARMLESS_NAME.search(name)


class Redactor:
    """Masks what looks like a secret, and every copy of a value that is known to be one."""

    def __init__(self) -> None:
        self._known: set[str] = set()

    def learn_values(self, values: Iterable[str]) -> None:
        for value in values:
            forms = {value.strip(), json.dumps(value.strip())[1:-1]}
            # A new set, since another thread may be reading the old one.
            self._known = self._known | {form for form in forms if len(form) >= _SHORTEST}

    def learn(self, value: Any) -> None:
        """Note the secrets in an object, however deeply it wraps other objects."""
        for part in fields.nested(value):
            if part.get("kind") == "Secret":
                self.learn_values(_secret_values(part))
            elif looks_secret(fields.text(part, "name")):
                self.learn_values([fields.text(part, "value")])

    def text(self, text: str) -> str:
        for value in sorted(self._known, key=len, reverse=True):
            text = text.replace(value, MASK)
        for shape in _SHAPES:
            text = shape.sub(rf"\1{MASK}", text)
        return _ASSIGNMENT.sub(_mask_assignment, text) if _SECRET_NAME.search(text) else text

    def messages(self, obj: Object) -> Object:
        """The object with its free text masked. It is the very same object if there was nothing to mask."""
        return rewrite_messages(obj, self.text)

    def verdict(self, verdict: Verdict) -> Verdict:
        others = tuple(map(self.verdict, verdict.others))
        return replace(
            verdict, message=self.text(verdict.message), detail=self.text(verdict.detail), others=others
        )

    def value(self, value: Any, name: str = "") -> Any:
        """A copy of an object without its secrets. What identifies objects stays, so that it replays."""
        if isinstance(value, str):
            if name in _STRUCTURAL or len(value) < _SHORTEST:
                return value
            return self.text(value)
        if isinstance(value, list):
            flags = ["", *(item if isinstance(item, str) else "" for item in value)]
            return [
                MASK
                if flag.startswith("--") and "=" not in flag and looks_secret(flag)
                else self.value(item, name)
                for flag, item in zip(flags, value, strict=False)
            ]
        if not isinstance(value, dict):
            return value
        copy = {key: self._field(value, key, item) for key, item in value.items() if key != _LAST_APPLIED}
        copy.pop("managedFields", None)
        return copy

    def _field(self, parent: Object, key: str, item: Any) -> Any:
        if parent.get("kind") == "Secret" and key in ("data", "stringData") and isinstance(item, dict):
            return dict.fromkeys(item, MASK)
        named_secret = key == "value" and looks_secret(fields.text(parent, "name"))
        if isinstance(item, str) and item and (named_secret or (key != "key" and looks_secret(key))):
            return MASK
        return item if key == "labels" else self.value(item, key)


_STRUCTURAL = {"apiVersion", "kind", "name", "namespace", "uid", "type", "reason", "phase", "state", "status"}
_STRUCTURAL |= {"groupName", "container", "group", "time", "nodeName", "rayClusterName"}


def _mask_assignment(match: re.Match[str]) -> str:
    # 'secret: not found' is a sentence, and a lower-case word is seldom a secret.
    prose = "=" not in match["between"] and match["name"].lower() == "secret" and match["value"].isalpha()
    keep = prose or not looks_secret(match["name"])
    return match[0] if keep else f"{match['name']}{match['between']}{MASK}"


def _secret_values(secret: Object) -> list[str]:
    values = [value for value in fields.mapping(secret, "stringData").values() if isinstance(value, str)]
    for encoded in fields.mapping(secret, "data").values():
        with contextlib.suppress(ValueError, TypeError):
            values += [str(encoded), base64.b64decode(encoded).decode()]
    return values
