import re
import shlex

import pytest

from ..support import ROOT, command
from ..support.manual import PAGES, blocks


@pytest.mark.parametrize(
    "block", [block for page in PAGES for block in blocks(page, "console")], ids=lambda b: b.split()[2]
)
def test_commands_print_what_the_manual_shows(capsys, monkeypatch, block):
    monkeypatch.chdir(ROOT)
    typed, _, shown = block.partition("\n")
    assert command(capsys, *shlex.split(typed)[2:])[1] == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!https://)([^)]+)\)", page.read_text("utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]
