"""Which platforms a test runs on, and in which order."""

from __future__ import annotations

import json
from collections.abc import Generator, Sequence
from typing import Any

import pytest

from .choice import FIXTURE, Choice, choice
from .options import headline, is_configured, settings_of
from .run import note_test_start

_MARKER_ARGUMENTS = {"containers", "stack", "dedicated", "configure", "workers"}


def marked(node: pytest.Item, argument: str) -> Any:
    """What the closest marker that has this argument says."""
    for marker in node.iter_markers("rayk8s"):
        if marker.args or marker.kwargs.keys() - _MARKER_ARGUMENTS:
            wrong = ", ".join(map(repr, [*marker.args, *(marker.kwargs.keys() - _MARKER_ARGUMENTS)]))
            takes = "containers=, stack=, dedicated=, configure= and workers="
            pytest.fail(f"the rayk8s marker takes {takes}, not {wrong}", pytrace=False)
        if argument in marker.kwargs:
            return marker.kwargs[argument]
    return None


def _stacks_of(node: pytest.Item) -> list[str]:
    wanted = marked(node, "stack") or ()
    return wanted.replace(",", " ").split() if isinstance(wanted, str) else list(wanted)


def _matching(offered: Sequence[str], wanted: Sequence[str]) -> list[str]:
    """The run's stacks that suit a test. One that wants `trainer` runs on `kueue+trainer` too."""

    def suits(name: str) -> bool:
        return any(set(each.split("+")) <= set(name.split("+")) for each in wanted)

    return [name for name in offered if suits(name) or not wanted]


def _mistake_in_stacks(names: Sequence[str]) -> str:
    from ..errors import SetupError
    from ..stacks.catalog import stack_named

    try:
        for name in names:
            stack_named(name)
    except SetupError as error:
        return str(error)
    return ""


def _configurations_of(node: pytest.Item) -> list[Any]:
    """Those of the module, the class and the test add up, and the closest comes last."""
    given = [marker.kwargs.get("configure") for marker in node.iter_markers("rayk8s")]
    return [each for each in reversed(given) if each]


def _choice_for(node: pytest.Item, stack: str, k8s: str) -> Choice:
    only_for = node.nodeid if marked(node, "dedicated") else ""
    if _mistake_in_marker(node):
        # The test fails as it is set up, and the rest of its module still runs.
        return choice(Choice(stack, k8s, only_for))
    layers = _configurations_of(node)
    configure = json.dumps(layers, sort_keys=True, default=dict) if layers else ""
    return choice(Choice(stack, k8s, only_for, configure, marked(node, "workers") or 0))


def _mistake_in_marker(node: pytest.Item) -> str:
    workers = marked(node, "workers") or 0
    if not isinstance(workers, int) or workers < 0:
        return f"the marker's workers= takes a whole number, not {workers!r}"
    layers = _configurations_of(node)
    if not layers:
        return ""
    from ..configuration import from_mapping
    from ..errors import SetupError
    from ..stacks.catalog import component_named, components_of

    try:
        names = [component_named(name).name for layer in layers for name in from_mapping(layer)]
    except SetupError as error:
        return str(error)
    settings = settings_of(node.config)
    stacks = _stacks_of(node) or settings.stacks or [settings.stack]
    installed = {component.name for stack in stacks for component in components_of(stack)}
    absent = [name for name in names if name not in installed]
    # A test with a platform of its own may install it later.
    if absent and not marked(node, "dedicated"):
        return f"configure: the stack {stacks[0]} has no {absent[0]}; name one that has it with stack="
    return ""


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if FIXTURE not in metafunc.fixturenames:
        return
    settings, node = settings_of(metafunc.config), metafunc.definition
    wanted = _stacks_of(node)
    stacks = _matching(settings.stacks, wanted) or wanted or [settings.stack]
    versions = settings.versions or ("",)
    choices = [_choice_for(node, stack, version) for version in versions for stack in stacks]
    if choices == [Choice(settings.stack, settings.k8s)] and len(settings.stacks) < 2:
        return
    name_stack = len(stacks) > 1 or len(settings.stacks) > 1 or len(versions) == 1
    ids: list[Any] = [
        "-".join([each.stack] * name_stack + [f"k8s{each.k8s}"] * (len(versions) > 1)) for each in choices
    ]
    if len(choices) == 1 and len(settings.stacks) < 2:
        ids = [getattr(pytest, "HIDDEN_PARAM", ids[0])]
    metafunc.parametrize(FIXTURE, choices, ids=ids, indirect=True, scope="session")


def choice_of(item: pytest.Item) -> Choice | None:
    if FIXTURE not in getattr(item, "fixturenames", ()):
        return None
    settings = settings_of(item.config)
    params = item.callspec.params if hasattr(item, "callspec") else {}
    chosen: Choice = params.get(FIXTURE) or Choice(settings.stack, settings.k8s)
    return chosen


@pytest.hookimpl(wrapper=True)
def pytest_collection_modifyitems(
    config: pytest.Config, items: list[pytest.Item]
) -> Generator[None, None, None]:
    """The tests of one platform run together, so that only one is alive at a time."""
    yield
    choices = {item: found for item in items if (found := choice_of(item))}
    if not choices:
        return
    for item, found in choices.items():
        if found.only_for and hasattr(item, "callspec"):
            # Each case of a parametrized test gets its own.
            choices[item] = item.callspec.params[FIXTURE] = choice(found._replace(only_for=item.nodeid))
    order = list(dict.fromkeys(sorted(choices.values(), key=lambda each: bool(each.only_for))))
    if len(order) > 1:
        rank = {each: index for index, each in enumerate(order)}
        items.sort(key=lambda item: rank[choices[item]] if item in choices else 0)
    reporter = config.pluginmanager.get_plugin("terminalreporter")
    if reporter and not is_configured(config) and config.option.verbose >= 0:
        reporter.write_line(headline(config, list(dict.fromkeys(each.stack for each in order))))


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    note_test_start(item)
    if not item.get_closest_marker("rayk8s"):
        return
    from ..providers.launch import capabilities

    settings, wanted = settings_of(item.config), _stacks_of(item)
    mistake = _mistake_in_stacks(wanted)
    if mistake:
        pytest.fail(f"SetupError: {mistake}", pytrace=False)
    if wanted and settings.stacks and not _matching(settings.stacks, wanted):
        raise pytest.skip.Exception(f"needs the stack {' or '.join(wanted)}", _use_item_location=True)
    mistake = _mistake_in_marker(item)
    if mistake:
        pytest.fail(f"SetupError: {mistake}", pytrace=False)
    if marked(item, "containers") and not capabilities(settings).runs_code:
        if settings.provider == "auto" and settings.strict:
            pytest.fail(
                "SetupError: this test needs containers, and no container engine answers (--rayk8s-strict)",
                pytrace=False,
            )
        why = (
            "no container engine answers"
            if settings.provider == "auto"
            else "the embedded provider simulates them"
        )
        raise pytest.skip.Exception(f"needs containers, and {why}", _use_item_location=True)
