"""Annotations and job summaries for GitHub Actions."""

from __future__ import annotations

import re
from html import escape

_MOST_CHARACTERS = 4000


def annotation(file: str, line: int, title: str, message: str) -> str:
    where = f"file={_escape_property(file)},line={line},title={_escape_property(title)}"
    return f"::error {where}::{_escape_data(message[:_MOST_CHARACTERS])}"


def warning(message: str) -> str:
    return f"::warning::{_escape_data(message)}"


def summary(test: str, message: str, evidence: str) -> str:
    text = message[:_MOST_CHARACTERS]
    if evidence:
        text += f"\nevidence: {evidence}"
    # Markdown is not read inside an HTML block, and only a line break could end that block.
    return f"<h3>❌ <code>{_one_line(test)}</code></h3><pre>{_one_line(text)}</pre>\n\n"


def _one_line(text: str) -> str:
    return re.sub(r"\r\n|[\r\n]", "&#10;", escape(text))


def _escape_data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _escape_property(text: str) -> str:
    return _escape_data(text).replace(":", "%3A").replace(",", "%2C")
