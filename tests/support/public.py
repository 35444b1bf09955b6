"""The public functions, classes and members, under the names that the reference gives them."""

import functools
import inspect

import pytest_rayk8s
from pytest_rayk8s import build

#: Users construct these. They are handed an instance of every other class.
CONSTRUCTED = ("Component", "Stack")
_LONGEST_DEFAULT = 20


class _Text(str):
    """A default that a signature shows as this very text."""

    __repr__ = str.__str__


def classes():
    found = {name: getattr(pytest_rayk8s, name) for name in pytest_rayk8s.__all__}
    return {name: value for name, value in found.items() if inspect.isclass(value)}


def callables():
    """Every function, method and constructor that a user calls."""
    found = {f"build.{name}": getattr(build, name) for name in build.__all__}
    found |= {name: getattr(pytest_rayk8s, name) for name in pytest_rayk8s.__all__}
    found |= _members()
    return {name: value for name, value in found.items() if inspect.isfunction(value) or name in CONSTRUCTED}


def properties():
    kinds = (property, functools.cached_property)
    return [name for name, member in _members().items() if isinstance(member, kinds)]


def parameters_of(function):
    parameters = inspect.signature(function).parameters.values()
    return [parameter for parameter in parameters if parameter.name != "self"]


def signature_of(function):
    """Without `self` and annotations, and with an ellipsis for each long default."""
    shown = []
    for parameter in parameters_of(function):
        default = parameter.default
        if default is not parameter.empty:
            text = repr(default).replace("'", '"')
            default = _Text("…" if len(text) > _LONGEST_DEFAULT or text == "<factory>" else text)
        shown.append(parameter.replace(annotation=parameter.empty, default=default))
    return str(inspect.Signature(shown))


def _members():
    """What each class defines, or inherits from a private class. The async handles only mirror the others."""
    found = {}
    for class_name, cls in classes().items():
        if class_name.startswith("Async"):
            continue
        for owner in cls.__mro__:
            is_other_public_class = owner is not cls and owner in classes().values()
            if is_other_public_class or not owner.__module__.startswith("pytest_rayk8s"):
                break
            for name in vars(owner):
                if not name.startswith("_"):
                    found[f"{class_name}.{name}"] = getattr(cls, name)
    return found
