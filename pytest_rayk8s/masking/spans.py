"""The stretches of a text that are to be masked."""

from __future__ import annotations

from collections.abc import Iterable

MASK = "[redacted]"
#: A start and an end, as `re.Match.span` gives them.
Span = tuple[int, int]


def cover(text: str, spans: Iterable[Span]) -> str:
    """The text with one mask for each run of spans that touch or overlap."""
    parts: list[str] = []
    done = 0
    for start, end in sorted(spans):
        if start > done or not parts:
            parts += [text[done:start], MASK]
        done = max(done, end)
    return "".join(parts) + text[done:]
