"""From text to values: JSON, JSON Lines or YAML, within limits that hostile files cannot get round."""

from __future__ import annotations

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from ..errors import BadInput

MAX_DEPTH = 200
MAX_ALIASED_NODES = 1_000_000
_SPACE = re.compile(r"\s*")
_ALL_BUT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))
_ALL_BUT_STRUCTURE_AND_ESCAPES = bytes(set(_ALL_BUT_STRUCTURE) - set(b"\\/bfnrtu"))
_BRACKETS = bytes.maketrans(b"[]{}", b"()()")

#: A value, and the line on which it starts.
Located = tuple[Any, int]


def parse(text: str, name: str, on_cut: Callable[[int], None] | None = None) -> list[Located]:
    """The top-level values of a text. With `on_cut`, JSON Lines may end in mid-line."""
    if not re.match(r"(\s*#.*\n)*\s*(\[|\{(?!\{))", text):
        return _yaml(text, name)
    values: list[Located] = []
    try:
        values.extend(_json(re.sub(r"(?m)^#.*", "", text) if _has_comments(text) else text, name))
    except json.JSONDecodeError as error:
        if on_cut and values and text.rstrip().count("\n") + 1 == _next_line(text, values):
            on_cut(_next_line(text, values))
            return values
        problem = BadInput(f"{name}:{error.lineno}: not valid JSON: {error.msg}")
        try:
            # YAML's flow style starts like JSON, and JSON documents may be joined with `---`.
            return _yaml(text, name)
        except BadInput:
            raise problem from None
    return values


def _has_comments(text: str) -> bool:
    # Looking for one character is many times faster than for two.
    return "#" in text and (text[0] == "#" or "\n#" in text)


def _next_line(text: str, values: list[Located]) -> int:
    """The first line with text after the last whole value, if that value took one line."""
    after = values[-1][1]
    rest = text.split("\n")[after:]
    return after + 1 + next((index for index, line in enumerate(rest) if line.strip()), 0)


def _json(text: str, name: str) -> Iterator[Located]:
    _check_json_depth(text, name)
    decoder, position, line, counted = json.JSONDecoder(), 0, 1, 0
    while (space := _SPACE.match(text, position)) and (position := space.end()) < len(text):
        line += text.count("\n", counted, position)
        counted = position
        try:
            value, position = decoder.raw_decode(text, position)
        except RecursionError:
            raise _too_deep(name, line) from None
        except json.JSONDecodeError:
            raise
        except ValueError as error:
            raise BadInput(f"{name}:{line}: not valid JSON: {error}") from None
        yield value, line


def _check_json_depth(text: str, name: str) -> None:
    """Peel off the innermost brackets until none are left. Walking the values would take 10 times longer."""
    data = text.encode(errors="replace").translate(None, _ALL_BUT_STRUCTURE_AND_ESCAPES)
    data = data.replace(b"\\\\", b"").replace(b'\\"', b"")
    data = data.translate(_BRACKETS, _ALL_BUT_STRUCTURE).replace(b'""', b"")
    data = re.sub(rb'"[^"]*"', b"", data)
    for _ in range(MAX_DEPTH):
        peeled = data.replace(b"()", b"")
        if len(peeled) == len(data):
            return
        data = peeled
    if b"()" in data:
        raise _too_deep(name, 1)


def _too_deep(name: str, line: int) -> BadInput:
    return BadInput(f"{name}:{line}: is nested deeper than the limit of {MAX_DEPTH} levels")


class _Loader(getattr(yaml, "CSafeLoader", yaml.SafeLoader)):  # type: ignore[misc]
    """Reads YAML as Kubernetes does: timestamps and 12:30 stay text, and keys are always text."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[str, Any]:
        self.flatten_mapping(node)
        return {str(key.value): self.construct_object(value, deep=deep) for key, value in node.value}

    def number(self, node: yaml.ScalarNode) -> Any:
        if ":" in node.value:
            return node.value
        return self.construct_yaml_int(node) if node.tag.endswith("int") else self.construct_yaml_float(node)


for _tag in ("timestamp", "value", "binary"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.construct_yaml_str)
for _tag in ("int", "float"):
    _Loader.add_constructor(f"tag:yaml.org,2002:{_tag}", _Loader.number)


def _yaml(text: str, name: str) -> list[Located]:
    values, line = [], 1
    try:
        _check_yaml(text, name)
        loader = _Loader(text)
        while loader.check_node():
            node = loader.get_node()
            line = node.start_mark.line + 1
            values.append((loader.construct_document(node), line))
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else line
        raise _not_yaml(text, name, line, f"{error.problem} {error.context or ''}".strip()) from None
    except yaml.reader.ReaderError as error:
        line = text.encode(errors="replace").count(b"\n", 0, error.position) + 1
        raise _not_yaml(text, name, line, "it holds a control character, such as a colour code") from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        raise _not_yaml(text, name, line, str(error)) from None
    return values


def _not_yaml(text: str, name: str, line: int, problem: str) -> BadInput:
    if template := re.search(r"\{\{-?\s*[.$a-z/]", text):
        line = text.count("\n", 0, template.start()) + 1
        return BadInput(
            f"{name}:{line}: this is a template; render it first, with `helm template` for a chart"
        )
    return BadInput(f"{name}:{line}: {kubectl_advice(text) or f'not valid YAML: {problem}'}")


def kubectl_advice(text: str) -> str:
    if re.match(r"\s*Name: +\S", text):
        return "this is `kubectl describe` output; use `kubectl get -o yaml` instead"
    if re.match(r"\s*(NAMESPACE|NAME|LAST SEEN)  ", text):
        return "this is a `kubectl get` table; add `-o yaml`"
    return ""


@dataclass
class _Open:
    anchor: str | None
    keys: set[str] | None
    nodes_before: int
    children: int = 0
    height: int = 1


def _check_yaml(text: str, name: str) -> None:
    """Refuse what loading would crash on, never finish, or silently lose a part of."""
    stack: list[_Open] = []
    anchors: dict[str, tuple[int, int]] = {}
    nodes = aliased = 0
    for event in yaml.parse(text, Loader=_Loader):
        line = event.start_mark.line + 1 if event.start_mark else 1
        if isinstance(event, yaml.CollectionEndEvent):
            done = stack.pop()
            if done.anchor:
                anchors[done.anchor] = (nodes - done.nodes_before, done.height)
            if stack:
                stack[-1].height = max(stack[-1].height, done.height + 1)
        if not isinstance(event, yaml.NodeEvent):
            continue
        if stack:
            _check_key(stack[-1], event, text, name)
        size, height = 1, 0
        if isinstance(event, yaml.AliasEvent):
            if any(each.anchor == event.anchor for each in stack):
                raise BadInput(f"{name}:{line}: the alias *{event.anchor} contains itself")
            size, height = anchors.get(event.anchor or "", (1, 0))
            aliased += size
            if stack:
                stack[-1].height = max(stack[-1].height, height + 1)
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append(
                _Open(event.anchor, set() if isinstance(event, yaml.MappingStartEvent) else None, nodes)
            )
        elif isinstance(event, yaml.ScalarEvent) and event.anchor:
            anchors[event.anchor] = (1 + len(event.value) // 64, 0)
        nodes += size
        if aliased > MAX_ALIASED_NODES:
            raise BadInput(
                f"{name}:{line}: its aliases expand past the limit of {MAX_ALIASED_NODES:,} values"
            )
        if len(stack) + height > MAX_DEPTH:
            raise _too_deep(name, line)


def _check_key(parent: _Open, event: Any, text: str, name: str) -> None:
    parent.children += 1
    if parent.keys is None or not parent.children % 2 or isinstance(event, yaml.AliasEvent):
        return
    line = event.start_mark.line + 1 if event.start_mark else 1
    if not isinstance(event, yaml.ScalarEvent):
        raise _not_yaml(text, name, line, "a key is not plain text")
    if event.value in parent.keys and event.value != "<<":
        raise _not_yaml(text, name, line, f"the key {event.value!r} appears twice; is a `---` missing?")
    parent.keys.add(event.value)
