"""The evidence as one HTML page, which loads nothing and runs no script."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from html import escape
from importlib import resources

from ..health.entry import Entry
from ..health.world import EVENT_KINDS
from ..masking import Redactor
from ..model import Change, Key, Verdict

_MOST_ROWS = 300
_MOST_LOG_CHARACTERS = 64 * 1024
_POLICY = "default-src 'none'; style-src 'unsafe-inline'"


def render_page(
    test: str,
    diagnosis: str,
    entries: Sequence[Entry],
    history: Mapping[Key, Sequence[Change]],
    texts: Mapping[str, str],
    verdict: Verdict | None,
    now: float,
    redactor: Redactor,
) -> str:
    shown = {entry.uid: entry for entry in entries if entry.key.kind not in EVENT_KINDS}
    lives = {
        uid: [c for c in history.get(e.key, ()) if c.verdict.chain[0].uid == uid] for uid, e in shown.items()
    }
    start = min((life[0].time for life in lives.values() if life), default=now)
    span = max(now - start, 0.001)
    blamed = {ref.uid for ref in verdict.chain} if verdict else set()
    tree = list(_tree(shown, blamed))
    rows = []
    for depth, entry in tree[:_MOST_ROWS]:
        logs = {
            name: text
            for name, text in texts.items()
            if entry.kind == "Pod" and name.startswith(f"logs/{entry.name}/")
        }
        is_culprit = bool(verdict and verdict.culprit and verdict.culprit.uid == entry.uid)
        rows.append(_row(entry, depth, lives[entry.uid], start, span, logs, is_culprit, redactor))
    if len(tree) > _MOST_ROWS:
        rows.append(f"<p>{len(tree) - _MOST_ROWS} more objects are in objects.yaml.</p>")
    ticks = "".join(f"<span>{span * part / 4:.1f}s</span>" for part in range(5))
    key = "".join(
        f'<span class="chip {state}">{state}</span>' for state in ("waiting", "ready", "blocked", "error")
    )
    rest = "".join(_log(name, text) for name, text in texts.items() if not name.startswith("logs/"))
    style = resources.files(__package__).joinpath("page.css").read_text("utf-8")
    return (
        f'<!doctype html><html lang="en"><meta charset="utf-8">'
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">'
        f'<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{escape(test)}</title><style>{style}</style>"
        f'<h1>{escape(test)}</h1><pre class="diagnosis">{escape(diagnosis)}</pre>'
        f'<h2>Objects over time</h2><div class="line"><div>{key}</div><div></div>'
        f'<div class="axis">{ticks}</div></div>'
        f"{''.join(rows)}<h2>Events and operators</h2>{rest}</html>\n"
    )


def _tree(entries: Mapping[str, Entry], blamed: set[str]) -> Iterator[tuple[int, Entry]]:
    """Each object once, under its first owner, with the way to the culprit first."""
    children: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries.values():
        children[next((owner for owner in entry.owners if owner in entries), "")].append(entry)

    def under(uid: str, depth: int) -> Iterator[tuple[int, Entry]]:
        for entry in sorted(
            children.pop(uid, []), key=lambda e: (e.uid not in blamed, e.created, e.kind, e.name)
        ):
            yield depth, entry
            yield from under(entry.uid, depth + 1)

    return under("", 0)


def _row(
    entry: Entry,
    depth: int,
    life: Sequence[Change],
    start: float,
    span: float,
    logs: Mapping[str, str],
    is_culprit: bool,
    redactor: Redactor,
) -> str:
    bars, steps = [], []
    for change, end in zip(life, [*(each.time for each in life[1:]), start + span], strict=False):
        said = change.verdict.message
        words = escape(
            redactor.text(said if change.reason in said else f"{change.reason}: {said}".strip(": "))
        )
        if change.reason != "Deleted":
            place = f"left:{(change.time - start) / span:.3%};width:{(end - change.time) / span:.3%}"
            bars.append(f'<i class="{change.state}" style="{place}" title="{words}"></i>')
        cells = (f"{change.time - start:.2f}s", _chip(change), escape(change.phase), words)
        steps.append(f"<tr>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>")
    last = next(
        (change for change in reversed(life) if change.reason not in ("Deleted", "Terminating")), None
    )
    gone = " gone" if life and life[-1].reason == "Deleted" else ""
    name = f'<span class="name{gone}" style="padding-left:{depth * 1.2}em">{escape(str(entry.key))}</span>'
    state = f"<span>{_chip(last)} {escape(last.reason)}</span>" if last else "<span></span>"
    inside = f"<table>{''.join(steps)}</table>{''.join(_log(n, text, True) for n, text in logs.items())}"
    summary = f'<summary class="line">{name}{state}<span class="bar">{"".join(bars)}</span></summary>'
    return (
        f'<details class="object"{" open" * is_culprit}>{summary}<div class="inside">{inside}</div></details>'
    )


def _chip(change: Change) -> str:
    state = "gone" if change.reason == "Deleted" else change.state
    return f'<span class="chip {state}">{state}</span>'


def _log(name: str, text: str, unfolded: bool = False) -> str:
    cut = f"[the whole log is in {name}]\n" if len(text) > _MOST_LOG_CHARACTERS else ""
    shown = escape(cut + text[-_MOST_LOG_CHARACTERS:])
    return f"<details{' open' * unfolded}><summary>{escape(name)}</summary><pre>{shown}</pre></details>"
