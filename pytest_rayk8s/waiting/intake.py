"""Masking secrets on the way in, before any rule or message cuts, indents or quotes the text."""

from __future__ import annotations

from dataclasses import replace

from .. import fields
from ..fields import Object
from ..health.digest import plain, shorten
from ..health.world import EVENT_KINDS, World
from ..masking import Redactor, has_messages
from ..model import SECRET, kind_of
from .lines import ContainerLog, Disconnected, Line, ObjectSeen, OperatorLog, OperatorSeen

_MOST_LOG_CHARACTERS = 256 * 1024


def masked(line: Line, redactor: Redactor, world: World) -> Line:
    """Return the line with its secrets masked.

    An object's spec stays as it is, because no rule quotes one.
    """
    match line:
        case ObjectSeen():
            if _may_hold_new_secrets(line, world):
                redactor.learn(line.object)
            return replace(line, object=redactor.messages(line.object))
        case ContainerLog():
            return replace(line, text=redactor.text(plain(line.text))[-_MOST_LOG_CHARACTERS:])
        case OperatorLog():
            return replace(line, text=shorten(redactor.text(line.text)))
        case OperatorSeen():
            return replace(line, operator=line.operator._replace(log=redactor.text(line.operator.log)))
        case Disconnected():
            return replace(line, cause=redactor.text(line.cause))
    return line


def masked_snapshot(objects: list[Object], redactor: Redactor) -> list[Object]:
    """Return a snapshot's objects with their messages masked.

    Secrets are looked for only in Secrets and in objects with messages, because a dump can be very large.
    """
    for obj in objects:
        if kind_of(obj) == SECRET or has_messages(obj):
            redactor.learn(obj)
    return [redactor.messages(obj) for obj in objects]


def _may_hold_new_secrets(line: ObjectSeen, world: World) -> bool:
    kind = kind_of(line.object)
    if kind in EVENT_KINDS:
        return False
    known = world.entries.get(line.uid)
    if not known or kind == SECRET:
        return True
    return bool(known.get("metadata.generation") != fields.dig(line.object, "metadata.generation"))
