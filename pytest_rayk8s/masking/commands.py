"""Defusing the workflow commands that CI runners look for in a log."""

from __future__ import annotations

import re

_BREAKS = r"\n\r\v\f\x1c-\x1e\x85\u2028\u2029"
# What a runner trims, or what may be stripped on the way to it: blanks, colours and invisible characters.
_UNSEEN = rf"[^\S{_BREAKS}]|\x1b\[[0-9;]*[A-Za-z]|[\x00\u180e\u200b-\u200f\u2060\ufeff]"
_AT_LINE_START = re.compile(rf"(?<![^{_BREAKS}])((?:{_UNSEEN})*)::")
_ANYWHERE = re.compile(r"(##(?:vso)?)\[", re.I)


def inert(text: str) -> str:
    """Put a backslash into whatever GitHub Actions or Azure Pipelines would take for a command."""
    if "::" in text:
        text = _AT_LINE_START.sub(r"\1\\::", text)
    return _ANYWHERE.sub(r"\1\\[", text)
