"""`rayk8s explain`, `replay` and `wait`."""

from __future__ import annotations

import argparse
import contextlib
import gc
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from .. import fields
from ..errors import BadInput
from ..files.decoding import read_file, read_stream
from ..files.objects import from_path, from_text
from ..files.timeline import read_timeline
from ..model import Key
from ..waiting import offline
from ..waiting.spec import IDLE_WITH_CONTAINERS, WaitSpec
from .output import change_line, show

if TYPE_CHECKING:
    from ..handles.scope import Scope

_STANDARD_INPUT = "standard input"


def explain(options: argparse.Namespace) -> int:
    if options.kubeconfig:
        if options.file or options.at:
            raise BadInput("--kubeconfig reads a live namespace, so it goes with neither --file nor --at")
        return _explain_live(options)
    if not options.file and sys.stdin.isatty():
        raise BadInput("give --file, or --kubeconfig with -n, or pipe in `kubectl get -o yaml`")
    at = fields.parse_time(options.at) if options.at else None
    if at == 0:
        raise BadInput(f"--at takes a time such as 2026-01-31T12:00:00Z, not {options.at!r}")
    with _without_collector():
        if options.file in (None, "-"):
            objects = from_text(read_stream(sys.stdin.buffer, _STANDARD_INPUT), _STANDARD_INPUT)
        else:
            objects = from_path(Path(options.file))
        return show(
            offline.explain(objects, options.target, options.namespace, at), as_json=options.json, timed=False
        )


def replay(options: argparse.Namespace) -> int:
    if options.file == "-":
        name, text = _STANDARD_INPUT, read_stream(sys.stdin.buffer, _STANDARD_INPUT)
    else:
        path = Path(options.file)
        path = path / "timeline.jsonl" if path.is_dir() else path
        name, text = str(path), read_file(path)
    lines = read_timeline(text, name, lambda warning: print(f"warning: {warning}", file=sys.stderr))
    result = offline.replay(lines, options.target, options.namespace, options.until, options.idle_period)
    return show(result, as_json=options.json, timed=True)


def wait(options: argparse.Namespace) -> int:
    from ..waiting.live import LiveWait

    with _attached(options) as (scope, targets):
        spec = WaitSpec(
            scope.namespace,
            targets,
            goal=options.until or "ready",
            timeout=options.timeout,
            idle_period=IDLE_WITH_CONTAINERS if options.idle_period is None else options.idle_period,
            blocked_after=options.blocked_after,
        )
        scope.learn_secrets()
        live = LiveWait(scope.provider.observer, scope.provider.logs, spec)
        if not options.json:
            live.on_change = lambda *change: print(scope.redactor.text(change_line(*change)), flush=True)
        return _show_live(
            scope, offline.Result(live.run(), spec, scope.store.tracker, []), options, timed=True
        )


def _explain_live(options: argparse.Namespace) -> int:
    with _attached(options) as (scope, targets):
        scope.refresh(*targets)
        with scope.store.lock:
            result = offline.at_a_glance(
                WaitSpec(scope.namespace, targets), scope.store.tracker, scope.store.feed()
            )
        scope.provider.logs.complete(result.outcome.verdict)
        return _show_live(scope, result, options, timed=False)


def _show_live(scope: Scope, result: offline.Result, options: argparse.Namespace, timed: bool) -> int:
    scope.learn_secrets()
    with scope.store.lock:
        return show(result, as_json=options.json, timed=timed, redactor=scope.redactor)


@contextlib.contextmanager
def _attached(options: argparse.Namespace) -> Iterator[tuple[Scope, tuple[Key, ...]]]:
    from ..handles.platform import attach

    if not options.namespace:
        raise BadInput("name the namespace with -n")
    with attach(options.kubeconfig, options.namespace, options.context) as sandbox:
        yield sandbox._scope, tuple(sandbox._keys_of([options.target] if options.target else []))


@contextlib.contextmanager
def _without_collector() -> Iterator[None]:
    """A large dump is millions of objects that all stay, so looking for garbage would double the time."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()
