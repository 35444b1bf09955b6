"""Finding out, before a platform starts, whether its tests will need Ray's default image."""

from __future__ import annotations

from collections.abc import Iterable

import pytest

from .choice import Choice
from .matrix import choice_of

_SPEC_FIXTURES = ("ray_cluster_spec", "shared_ray_cluster_spec")


def needs_ray_image(items: Iterable[pytest.Item], choice: Choice) -> bool:
    """True only if some test is certain to need it. A spec that the user overrides may name another image."""
    return any(choice_of(item) == choice and _uses_our_spec(item) for item in items)


def _uses_our_spec(item: pytest.Item) -> bool:
    names = getattr(item, "fixturenames", ())
    uses_a_cluster = "ray_cluster" in names or "shared_ray_cluster" in names
    if item.get_closest_marker("skip") or not uses_a_cluster:
        return False
    # pytest has no public way to ask which definition of a fixture a test will get. It uses the last.
    fixture_info = getattr(item, "_fixtureinfo", None)
    definitions = getattr(fixture_info, "name2fixturedefs", {})
    used = [definitions[name][-1] for name in _SPEC_FIXTURES if definitions.get(name)]
    return bool(used) and all(each.func.__module__.startswith(f"{__package__}.") for each in used)
