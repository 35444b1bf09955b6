"""The output and exit status that `wait`, `explain` and `replay` share."""

from __future__ import annotations

import json
import os
import sys

from ..health.digest import plain
from ..masking import Redactor
from ..model import SECRET, Key, Verdict
from ..report.message import describe, headline, log_of
from ..waiting.offline import Result

_EXIT_STATUS = {"ready": 0, "error": 1, "blocked": 3, "waiting": 4}
_COLOURS = {"ready": 32, "error": 31, "blocked": 33, "waiting": 36}


def state_of(result: Result) -> str:
    ending = result.outcome.ending
    return {"met": "ready", "error": "error", "blocked": "blocked"}.get(ending, "waiting")


def show(result: Result, *, as_json: bool, timed: bool, redactor: Redactor | None = None) -> int:
    verdict, state = result.outcome.verdict, state_of(result)
    redactor = redactor or Redactor()
    # Walking a large dump for secrets would take longer than judging it.
    for ref in {ref for cause in (verdict, *verdict.others[:50]) for ref in cause.chain}:
        redactor.learn(entry.object if (entry := result.tracker.world.known(ref.uid)) else None)
    redactor.learn([each.object for each in result.tracker.world.by_kind[SECRET].values()])
    if as_json:
        answer = {
            "state": state,
            "culprit": verdict.culprit,
            "reason": verdict.reason,
            "message": redactor.text(plain(verdict.message)),
            "chain": verdict.chain,
        }
        print(json.dumps(answer | ({"elapsed": round(result.outcome.elapsed, 3)} if timed else {})))
    else:
        for elapsed, key, seen in result.changes:
            print(redactor.text(change_line(elapsed, key, seen)))
        title = headline(result.outcome, result.spec, timed)
        first, newline, rest = redactor.text(
            describe(title, verdict, log_of(verdict, result.tracker))
        ).partition("\n")
        print(paint(first, state) + newline + rest)
    return _EXIT_STATUS[state]


def change_line(elapsed: float, key: Key, verdict: Verdict) -> str:
    below = f"{verdict.culprit}: " if verdict.culprit and verdict.culprit.key != key else ""
    words = plain(f"{key}  {below}{verdict.message or verdict.reason}").splitlines()[0]
    return f"{elapsed:7.1f}s  {paint(f'{verdict.state:<7}', verdict.state)}  {words}"


def paint(text: str, state: str) -> str:
    wanted = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return f"\x1b[{_COLOURS[state]}m{text}\x1b[0m" if wanted else text
