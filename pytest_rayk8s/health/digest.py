"""Finding the lines that carry the error in a long Go or Python log."""

from __future__ import annotations

import re
from typing import NamedTuple

_ESCAPES = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b]*(?:\x07|\x1b\\))|[\x00-\x08\x0b-\x1f\x7f]")
_EXCEPTION = re.compile(
    # Ray puts its process in front, and PyTorch and MPI the rank.
    r"(?:\([^()]*\) |\[[\w,]+\](?:<std\w+>)?: ?)*"
    r"[A-Za-z_][\w.]*(?:Error|Exception|Exit|Interrupt)(?:\(\w+\))?(: |$)"
)
_ERROR = re.compile(
    r'\b(ERROR|FATAL|CRITICAL|PANIC)\b|^[EF]\d{4} |level"?[=:] ?"?(error|fatal)'
    r"|^(panic|fatal error|[Ee]rror|flag provided but not defined|unknown flag): "
)
_GO_FRAME = re.compile(r"\t\S+\.(go|s):\d+.*|[\w.\-]+(/[\w.\-@]+)*\.[\w.(*)\[\]\-]+(\(.*\))?|goroutine \d+.*")
_STACK_FIELD = re.compile(r',\s*"stacktrace":\s*"(?:[^"\\]|\\.)*"')
_VARYING = re.compile(r"\d+|[0-9a-f]{8}-[0-9a-f-]{27}")
_WIDTH = 600
# A launcher's way to say that a process of its own has failed, whose exception came earlier.
_LAUNCHERS = re.compile(r"ChildFailedError|ProcessRaisedException|ProcessExitedException|Traceback \(most")
# How the ranks of a distributed job die when another one has gone.
_LOST_PEER = re.compile(
    r"Connection (closed|reset) by (remote )?peer|remote process exit|Broken pipe|DistNetworkError"
    r"|DistStoreError|Rendezvous\w*Error|collective operation timeout|failed to recv|SignalException",
    re.I,
)


class LogEnding(NamedTuple):
    #: The last exception that is not merely a launcher's; empty if there is none.
    exception: str
    has_lost_a_peer: bool


def plain(text: str) -> str:
    """Text without colour codes and other control characters."""
    return _ESCAPES.sub("", text.replace("\r\n", "\n"))


def shorten(line: str) -> str:
    line = _STACK_FIELD.sub("", line).replace("\t", " ").rstrip()
    return line if len(line) <= _WIDTH else f"{line[: _WIDTH // 2]} … {line[-_WIDTH // 2 :]}"


def is_error_line(line: str) -> bool:
    return bool(_ERROR.search(line) or _EXCEPTION.match(line)) and not is_conflict(line)


def is_conflict(message: str) -> bool:
    """An operator that loses the race for an object says so loudly, and wins the next one."""
    return "the object has been modified" in message or "Operation cannot be fulfilled" in message


def ending_of(log: str) -> LogEnding:
    raised = [line for line in plain(log).splitlines() if _EXCEPTION.match(line)]
    telling = [line for line in raised if not _LAUNCHERS.search(line)]
    # One process of a pod may have failed by itself, and its others for want of it.
    own = [line for line in telling if not _LOST_PEER.search(line)]
    if own:
        return LogEnding(shorten(own[-1]), False)
    return LogEnding(shorten(telling[-1]), True) if telling else LogEnding("", False)


def key_lines(log: str, limit: int = 8) -> list[str]:
    """The lines of a log that say what went wrong, each once; its last lines if none does."""
    lines = [line for line in plain(log).splitlines() if line.strip()]
    chosen: dict[str, str] = {}
    knows_better = bool(ending_of(log).exception)
    for index, line in enumerate(lines):
        if knows_better and _LAUNCHERS.search(line):
            continue
        if _EXCEPTION.match(line):
            for frame in _last_frame(lines, index):
                chosen[frame] = frame
        if is_error_line(line):
            chosen.setdefault(_VARYING.sub("", shorten(line)), shorten(line))
    found = list(chosen.values())
    if not found:
        return [shorten(line) for line in lines if not _GO_FRAME.fullmatch(line)][-limit:]
    # The first error is often the cause, and the last one the reason for the exit.
    return found if len(found) <= limit else found[: limit // 2] + found[-(limit - limit // 2) :]


def _last_frame(lines: list[str], index: int) -> list[str]:
    for start in range(index - 1, max(index - 5, -1), -1):
        if ' File "' in f" {lines[start]}":
            return [shorten(line) for line in lines[start : min(index, start + 2)]]
    return []


def summarize(message: str) -> str:
    """A status message on one line: its first line, and the exception if it holds a traceback."""
    lines = [line.strip() for line in plain(message).splitlines() if line.strip()]
    if len(lines) <= 1:
        return shorten("".join(lines))
    exceptions = [line for line in lines[1:] if _EXCEPTION.match(line)]
    errors = exceptions or [line for line in lines[1:] if is_error_line(line)] or lines
    # A wrapper such as "RuntimeError: Traceback (most recent call last):" says nothing itself.
    last = next((line for line in reversed(errors) if "Traceback (most" not in line), errors[-1])
    return shorten(f"{lines[0].split(', last available logs')[0].rstrip(':')}: {last}")
