"""Annotations and job summaries for GitHub Actions."""

from __future__ import annotations

import re
from html import escape

_MOST_CHARACTERS = 4000


def annotation(file: str, line: int, title: str, message: str) -> str:
    where = f"file={_property(file)},line={line},title={_property(title)}"
    return f"::error {where}::{_data(message[:_MOST_CHARACTERS])}"


def warning(message: str) -> str:
    return f"::warning::{_data(message)}"


def summary(test: str, message: str, evidence: str) -> str:
    # Inside <pre> Markdown means nothing, and without a line break it cannot end.
    text = f"{message[:_MOST_CHARACTERS]}\nevidence: {evidence}" if evidence else message[:_MOST_CHARACTERS]
    return f"<h3>❌ <code>{_one_line(test)}</code></h3><pre>{_one_line(text)}</pre>\n\n"


def _one_line(text: str) -> str:
    return re.sub(r"\r\n|[\r\n]", "&#10;", escape(text))


def _data(text: str) -> str:
    return text.replace("%", "%25").replace("\r", "%0D").replace("\n", "%0A")


def _property(text: str) -> str:
    return _data(text).replace(":", "%3A").replace(",", "%2C")
