"""The manual's code. `python -m tests.support.manual FOLDER` writes each page's as a test module."""

import re
import sys
from pathlib import Path

from . import ROOT

README = ROOT / "README.md"
PAGES = [README, *sorted(ROOT.glob("docs/*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", page.read_text("utf-8"), re.S | re.M)


def write_modules(folder):
    folder.mkdir(parents=True, exist_ok=True)
    for old in folder.glob("test_page_*.py"):
        old.unlink()
    for page in PAGES:
        code = "\n\n".join(blocks(page, "python"))
        # The README's test is meant to fail, so tests/runs runs it and compares the message.
        if "def test_" in code and page != README:
            name = page.stem.replace("-", "_")
            (folder / f"test_page_{name}.py").write_text(code, "utf-8")


if __name__ == "__main__":
    write_modules(Path(sys.argv[1]))
