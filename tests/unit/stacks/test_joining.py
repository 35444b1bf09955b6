import pytest

from pytest_rayk8s import SetupError, stack_named


@pytest.mark.parametrize(
    ("name", "components", "wrapping"),
    [
        ("kueue+trainer", "kuberay kueue jobset trainer", "queue"),
        ("pytorch+appwrapper", "training-operator kuberay kueue appwrapper", "appwrapper"),
        ("kueue+appwrapper", "kuberay kueue appwrapper", "appwrapper"),
        ("mcad+pytorch", "kuberay mcad training-operator", "mcad"),
        ("trainer+trainer+none", "jobset trainer", "nothing"),
    ],
)
def test_joined_stack_has_each_component_once(name, components, wrapping):
    stack = stack_named(name)
    assert [each.name for each in stack.components] == components.split()
    assert (stack.name, stack.wrapping) == (name, wrapping)


@pytest.mark.parametrize(
    ("name", "reason"),
    [
        ("mcad+kueue", "MCAD and Kueue would each decide"),
        ("trainer+appwrapper+mcad", "appwrapper and mcad would both act on every AppWrapper"),
        ("appwrapper+codeflare", "appwrapper and codeflare would both act"),
        ("codeflare+codeflare-mcad", "one has codeflare v1.16.0, and the other codeflare v1.2.0"),
        ("kueue+tainer", "there is no stack 'tainer'; choose from .*trainer"),
        ("kueue+", "there is no stack ''"),
    ],
)
def test_pair_that_cannot_be_joined_says_why(name, reason):
    with pytest.raises(SetupError, match=reason):
        stack_named(name)
