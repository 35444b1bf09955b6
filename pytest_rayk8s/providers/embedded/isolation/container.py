"""The environment and arguments that a kubelet would give a container."""

from __future__ import annotations

import base64
import math
import os
import re
from collections.abc import Callable, Mapping

from .... import fields
from ....errors import SetupError
from ....fields import Object

#: Gives the ConfigMap or Secret of this kind and name in the pod's namespace.
Lookup = Callable[[str, str], "Object | None"]
_REFERENCE = re.compile(r"\$\$|\$\(([^)]*)\)")
_FIELD_WITH_KEY = re.compile(r"([\w.]+)\['(.+)'\]")


def environment(container: Object, pod: Object, lookup: Lookup) -> dict[str, str]:
    variables: dict[str, str] = {}
    for source in fields.items(container, "envFrom"):
        for kind, field in (("ConfigMap", "configMapRef"), ("Secret", "secretRef")):
            if field in source:
                for key, value in content_of(kind, source[field], lookup).items():
                    variables[fields.text(source, "prefix") + key] = os.fsdecode(value)
    for variable in fields.items(container, "env"):
        if "valueFrom" not in variable:
            variables[variable["name"]] = expand(str(variable.get("value", "")), variables)
            continue
        text = _value_from(variable["valueFrom"], container, pod, lookup)
        if text is not None:
            variables[variable["name"]] = text
    return variables


def expand(text: str, variables: Mapping[str, str]) -> str:
    """`$(NAME)` becomes that variable's value, if there is one, and `$$` becomes `$`."""

    def replacement(match: re.Match[str]) -> str:
        if match[0] == "$$":
            return "$"
        return variables.get(match[1], match[0])

    return _REFERENCE.sub(replacement, text)


def content_of(kind: str, reference: Object, lookup: Lookup) -> dict[str, bytes]:
    """The keys of a ConfigMap or Secret. Raises if it is missing, unless the reference is optional."""
    name = fields.text(reference, "name") or fields.text(reference, "secretName")
    found = lookup(kind, name)
    if found is None and not reference.get("optional"):
        raise SetupError(f"its Deployment needs the {kind} {name}, which does not exist")
    encoded = fields.mapping(found, "data" if kind == "Secret" else "binaryData")
    content = {key: base64.b64decode(value) for key, value in encoded.items()}
    if kind == "ConfigMap":
        content |= {key: value.encode() for key, value in fields.mapping(found, "data").items()}
    return content


def downward_value(source: Object, container: Object, pod: Object) -> str:
    """What a `fieldRef` or `resourceFieldRef` stands for."""
    if "resourceFieldRef" in source:
        return _resource(source["resourceFieldRef"], container)
    path = fields.text(source, "fieldRef.fieldPath")
    with_key = _FIELD_WITH_KEY.fullmatch(path)
    if with_key:
        return fields.text(pod, with_key[1], with_key[2])
    value = fields.dig(pod, path)
    if isinstance(value, dict):
        return "\n".join(f'{key}="{each}"' for key, each in sorted(value.items()))
    return str(value or "")


def _value_from(source: Object, container: Object, pod: Object, lookup: Lookup) -> str | None:
    for kind, field in (("ConfigMap", "configMapKeyRef"), ("Secret", "secretKeyRef")):
        if field not in source:
            continue
        reference = source[field]
        content = content_of(kind, reference, lookup)
        if reference["key"] in content:
            return os.fsdecode(content[reference["key"]])
        if reference.get("optional"):
            return None
        raise SetupError(f"its Deployment needs the key {reference['key']} in the {kind} {reference['name']}")
    return downward_value(source, container, pod)


def _resource(reference: Object, container: Object) -> str:
    bound, _, name = fields.text(reference, "resource").partition(".")
    amount = fields.quantity(fields.dig(container, "resources", bound, name))
    if amount is None and bound == "limits":
        # Without a limit, a container is told the node's capacity.
        memory = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        amount = os.cpu_count() if name == "cpu" else memory
    divisor = fields.quantity(reference.get("divisor")) or 1
    return str(math.ceil(round((amount or 0) / divisor, 6)))
