"""Putting a `Configuration` into a component's objects."""

from __future__ import annotations

from collections.abc import Iterable

from .. import fields
from ..errors import SetupError
from ..fields import Object
from . import edits
from .component import Component

_GATES_FLAG = "--feature-gates"


def apply_configuration(component: Component, objects: list[Object]) -> None:
    wanted = component.configuration
    if not wanted:
        return
    deployment = edits.operator_of(objects)
    if not deployment:
        raise SetupError(f"{component} has no Deployment, so there is no operator to configure")
    manager = edits.manager_of(deployment)
    arguments = [*(manager.get("args") or ()), *wanted.args]
    if wanted.feature_gates:
        arguments.append(gates_flag(wanted.feature_gates.items()))
    manager["args"] = with_one_gates_flag(arguments)
    if wanted.env:
        kept = [each for each in fields.items(manager, "env") if each.get("name") not in wanted.env]
        manager["env"] = kept + [{"name": name, "value": value} for name, value in wanted.env.items()]
    if wanted.config and component.set_config:
        component.set_config(objects, dict(wanted.config))
    elif wanted.config:
        edits.configure(objects, _only_config_map(component, objects), dict(wanted.config))


def gates_flag(gates: Iterable[tuple[str, object]]) -> str:
    pairs = [f"{name}={str(value).lower()}" for name, value in gates]
    return f"{_GATES_FLAG}={','.join(pairs)}"


def gates_in(arguments: Iterable[str]) -> dict[str, str]:
    _, gates = _split(arguments)
    return gates


def with_one_gates_flag(arguments: Iterable[str]) -> list[str]:
    """Merge all `--feature-gates` flags into one, because an operator reads only the last."""
    others, gates = _split(arguments)
    return [*others, gates_flag(gates.items())] if gates else others


def _split(arguments: Iterable[str]) -> tuple[list[str], dict[str, str]]:
    """Separate the feature gates from the other arguments."""
    others = []
    gates = {}
    words = iter(arguments)
    for word in words:
        flag, equals, value = str(word).partition("=")
        if flag != _GATES_FLAG:
            others.append(word)
            continue
        if not equals:
            value = next(words, "")
        for pair in filter(None, value.split(",")):
            name, _, state = pair.partition("=")
            gates[name.strip()] = state.strip()
    return others, gates


def _only_config_map(component: Component, objects: list[Object]) -> str:
    config_maps = [each for each in edits.of_kind(objects, "ConfigMap") if each.get("data")]
    if len(config_maps) != 1:
        raise SetupError(
            f"{component} has {len(config_maps) or 'no'} ConfigMaps, so it takes no `config`; "
            "use `args` or `env`, or give its Component a `set_config`"
        )
    return fields.text(config_maps[0], "metadata.name")
