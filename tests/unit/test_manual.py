import re
import shlex

import pytest

import pytest_rayk8s
from pytest_rayk8s.options import OPTIONS

from ..support import ROOT, command
from ..support.manual import PAGES, blocks


@pytest.mark.parametrize(
    "block", [block for page in PAGES for block in blocks(page, "console")], ids=lambda b: b.split()[2]
)
def test_commands_print_what_the_manual_shows(capsys, monkeypatch, block):
    monkeypatch.chdir(ROOT)
    typed, _, shown = block.partition("\n")
    assert command(capsys, *shlex.split(typed)[2:])[1] == shown


def test_reference_has_every_public_name_and_option():
    reference = (ROOT / "docs/reference.md").read_text("utf-8")
    classes = ("Platform", "Sandbox", "Cluster", "Job", "Pod")
    members = {
        name for each in classes for name in dir(getattr(pytest_rayk8s, each)) if not name.startswith("_")
    }
    names = [*pytest_rayk8s.__all__, *members, *(f"--rayk8s-{option.name}" for option in OPTIONS)]
    assert [name for name in names if f"`{name}" not in reference] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!https://)([^)]+)\)", page.read_text("utf-8"))
    ):
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
