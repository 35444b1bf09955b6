"""Telling before a platform starts that its tests will need Ray's image."""

from __future__ import annotations

from collections.abc import Iterable

import pytest

from .choice import Choice
from .matrix import choice_of

_SPEC_FIXTURES = ("ray_cluster_spec", "shared_ray_cluster_spec")


def needs_ray_image(items: Iterable[pytest.Item], choice: Choice) -> bool:
    """Only where that is certain. A spec of the user's own may name another image."""
    return any(choice_of(item) == choice and _uses_our_spec(item) for item in items)


def _uses_our_spec(item: pytest.Item) -> bool:
    names = getattr(item, "fixturenames", ())
    if item.get_closest_marker("skip") or not {"ray_cluster", "shared_ray_cluster"}.intersection(names):
        return False
    # pytest has no public way to ask which definition of a fixture a test will get.
    definitions = getattr(getattr(item, "_fixtureinfo", None), "name2fixturedefs", {})
    chosen = [definitions[name][-1] for name in _SPEC_FIXTURES if definitions.get(name)]
    return bool(chosen) and all(each.func.__module__.startswith(f"{__package__}.") for each in chosen)
