"""Secrets that can be told by their shape alone."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

from .names import is_word
from .spans import Span

URL_PASSWORD = re.compile(r"""://[^\s/:@"]*:([^\s/"]+)@""")
# A pattern that starts with fixed letters is much faster, so the checks for a word's start come after them.
_SHAPES = (
    URL_PASSWORD,
    re.compile(r"(?:Bearer|bearer|Basic) (?!authenticat|authoriz)([\w.~+/=-]{12,})"),
    re.compile(r"(eyJ(?<![\w-]eyJ)[\w-]{8,}\.[\w-]{8,}\.[\w-]*)"),
    re.compile(r"""client-key-data[\\"]{0,8}: *[\\"]{0,8}([\w+/=]+)"""),
    re.compile(r"(gh(?<!\wgh)[pousr]_\w{30,})"),
    re.compile(r"(hf_(?<!\whf_)\w{30,})"),
    re.compile(r"(AKIA[A-Z0-9]{16})"),
    re.compile(r"(sk-(?<![\w-]sk-)[\w-]{30,})"),
)
_KEY_MARKER = re.compile(r"-----(BEGIN|END) [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----")
_KEY_LINE = re.compile(r"[A-Za-z0-9+/=]+")
_KEY_HEADERS = ("Proc-Type:", "DEK-Info:")


def shaped(text: str) -> Iterator[Span]:
    """Yield the span of each secret that has a well-known shape."""
    for shape in _SHAPES:
        for match in shape.finditer(text):
            yield match.span(1)
    yield from _private_keys(text)


def _private_keys(text: str) -> Iterator[Span]:
    """Yield each private key, and what is left of one where a log was cut in the middle of it."""
    markers = list(_KEY_MARKER.finditer(text))
    previous = [None, *markers]
    following = [*markers[1:], None]
    for before, marker, after in zip(previous, markers, following, strict=False):
        if marker[1] == "BEGIN" and after and after[1] == "END":
            yield marker.start(), after.end()
        elif marker[1] == "BEGIN":
            end = after.start() if after else len(text)
            lines = text[marker.end() : end].split("\n")
            yield marker.start(), marker.end() + _length_of_key(lines, certain_lines=1)
        elif not before or before[1] == "END":
            start = before.end() if before else 0
            lines = text[start : marker.start()].split("\n")
            # A key's last line may be too short to tell, but is right above the marker.
            yield marker.start() - _length_of_key(reversed(lines), certain_lines=2), marker.end()


def _length_of_key(lines: Iterable[str], certain_lines: int) -> int:
    """Count the characters of a key, going away from its marker. The first `certain_lines` always count."""
    length = seen = -1
    for number, line in enumerate(lines):
        if number >= certain_lines and not _may_be_in_key(line):
            break
        seen += len(line) + 1
        if number == 0 or line.strip():
            length = seen
    return length


def _may_be_in_key(line: str) -> bool:
    words = line.split()
    if not words or any(header in words for header in _KEY_HEADERS):
        return True
    # A logger may have put a time or a name before each line.
    last = words[-1].strip("\"',")
    if not _KEY_LINE.fullmatch(last) or is_word(last):
        return False
    return len(words) == 1 or len(last) >= 8
