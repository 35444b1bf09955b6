"""The output and exit status that `wait`, `explain` and `replay` share."""

from __future__ import annotations

import json
import os
import sys

from ..fields import Object
from ..health.digest import plain
from ..masking import Redactor, inert
from ..report.message import describe, headline
from ..waiting.machine import Outcome, StateChange
from ..waiting.spec import WaitSpec

_STATES = {"met": "ready", "error": "error", "blocked": "blocked"}
_EXIT_STATUS = {"ready": 0, "error": 1, "blocked": 3, "waiting": 4}
_COLOURS = {"ready": 32, "error": 31, "blocked": 33, "waiting": 36}


def show(
    outcome: Outcome, spec: WaitSpec, log: str, redactor: Redactor, *, as_json: bool, timed: bool
) -> int:
    """Print how a wait ended, and give the exit status."""
    verdict, state = redactor.verdict(outcome.verdict), _STATES.get(outcome.ending, "waiting")
    if as_json:
        answer: Object = {
            "state": state,
            "culprit": verdict.culprit,
            "reason": verdict.reason,
            "message": plain(verdict.message),
            "chain": verdict.chain,
        }
        if timed:
            answer["elapsed"] = round(outcome.elapsed, 3)
        # The same JSON, which no CI runner takes for a command.
        print(json.dumps(answer).replace("##", "#\\u0023"))
    else:
        text = inert(describe(headline(outcome, spec, timed), verdict, redactor.text(log)))
        first, newline, rest = text.partition("\n")
        print(paint(first, state) + newline + rest)
    return _EXIT_STATUS[state]


def change_line(change: StateChange) -> str:
    key, verdict = change.key, change.verdict
    below = f"{verdict.culprit}: " if verdict.culprit and verdict.culprit.key != key else ""
    words = plain(f"{key}  {below}{verdict.message or verdict.reason}").splitlines()[0]
    return f"{change.elapsed:7.1f}s  {paint(f'{verdict.state:<7}', verdict.state)}  {inert(words)}"


def paint(text: str, state: str) -> str:
    wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{_COLOURS[state]}m{text}\x1b[0m" if wanted else text
