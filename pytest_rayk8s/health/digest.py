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
# Numbers and uids, which differ between repeats of one error.
_VARYING = re.compile(r"\d+|[0-9a-f]{8}-[0-9a-f-]{27}")
_MAX_WIDTH = 600
# A launcher raises these when one of its processes has failed. The real exception is earlier in the log.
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
    """Drop a JSON log line's stack trace, and cut the middle out of a line that is still too long."""
    line = _STACK_FIELD.sub("", line).replace("\t", " ").rstrip()
    if len(line) <= _MAX_WIDTH:
        return line
    half = _MAX_WIDTH // 2
    return f"{line[:half]} … {line[-half:]}"


def is_error_line(line: str) -> bool:
    return bool(_ERROR.search(line) or _EXCEPTION.match(line)) and not is_conflict(line)


def is_conflict(message: str) -> bool:
    """Whether an error is an update conflict, which operators log often and then retry with success."""
    return "the object has been modified" in message or "Operation cannot be fulfilled" in message


def ending_of(log: str) -> LogEnding:
    """Find the exception that best explains why a process ended."""
    raised = [line for line in plain(log).splitlines() if _EXCEPTION.match(line)]
    exceptions = [line for line in raised if not _LAUNCHERS.search(line)]
    if not exceptions:
        return LogEnding("", has_lost_a_peer=False)
    # One process in a pod may have failed by itself, and the others because they lost it.
    own = [line for line in exceptions if not _LOST_PEER.search(line)]
    if own:
        return LogEnding(shorten(own[-1]), has_lost_a_peer=False)
    return LogEnding(shorten(exceptions[-1]), has_lost_a_peer=True)


def key_lines(log: str, limit: int = 8) -> list[str]:
    """The lines of a log that say what went wrong, each once; its last lines if none does."""
    lines = [line for line in plain(log).splitlines() if line.strip()]
    chosen: dict[str, str] = {}
    has_real_exception = bool(ending_of(log).exception)
    for index, line in enumerate(lines):
        if has_real_exception and _LAUNCHERS.search(line):
            continue
        if _EXCEPTION.match(line):
            for frame in _last_frame(lines, index):
                chosen[frame] = frame
        if is_error_line(line):
            chosen.setdefault(_VARYING.sub("", shorten(line)), shorten(line))
    found = list(chosen.values())
    if not found:
        return [shorten(line) for line in lines if not _GO_FRAME.fullmatch(line)][-limit:]
    if len(found) <= limit:
        return found
    # The first error is often the cause, and the last one the reason for the exit.
    from_start = limit // 2
    from_end = limit - from_start
    return found[:from_start] + found[-from_end:]


def _last_frame(lines: list[str], index: int) -> list[str]:
    """The `File "..."` line just above the exception at `index`, with its line of code."""
    for start in reversed(range(max(index - 4, 0), index)):
        if ' File "' in f" {lines[start]}":
            end = min(start + 2, index)
            return [shorten(line) for line in lines[start:end]]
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
    first = lines[0].partition(", last available logs")[0].rstrip(":")
    return shorten(f"{first}: {last}")
