"""The manual's code. `python -m tests.support.manual FOLDER` writes each page's as a test module."""

import re
import sys
from pathlib import Path

from . import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.S | re.M)


if __name__ == "__main__":
    (folder := Path(sys.argv[1])).mkdir(parents=True, exist_ok=True)
    for page in PAGES:
        if "def test_" in (code := "\n\n".join(blocks(page, "python"))):
            (folder / f"test_page_{page.stem.lower().replace('-', '_')}.py").write_text(code, "utf-8")
