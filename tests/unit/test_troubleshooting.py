"""The troubleshooting page quotes only messages that the source really has."""

import ast
import re

import pytest

from ..support import ROOT

#: On the page and in a template, this stands for text that varies.
GAP = "…"


def quoted_messages(page):
    """The first cell of each table row, apart from the tables' headers."""
    cells = re.findall(r"^\| (.*?) \|", page, re.M)
    return [cell.strip("`") for cell in cells if cell != "Message"]


def templates_in(source):
    """Each string in some Python source, with a gap for each field. Docstrings are left out."""
    nodes = list(ast.walk(ast.parse(source)))
    docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
    for node in nodes:
        if isinstance(node, ast.JoinedStr):
            yield "".join(part.value if isinstance(part, ast.Constant) else GAP for part in node.values)
        elif isinstance(node, ast.Constant) and isinstance(node.value, str) and node not in docstrings:
            yield node.value


def is_quoted_from(message, templates):
    """Whether one template has all the message's fixed parts, in order."""
    pattern = re.compile(".*".join(re.escape(part) for part in message.split(GAP)), re.S)
    return any(pattern.search(template) for template in templates)


@pytest.fixture(scope="module")
def templates():
    files = (ROOT / "pytest_rayk8s").rglob("*.py")
    return [template for file in files for template in templates_in(file.read_text("utf-8"))]


def test_each_quoted_message_is_in_the_source(templates):
    messages = quoted_messages((ROOT / "docs/troubleshooting.md").read_text("utf-8"))
    assert messages
    assert [message for message in messages if not is_quoted_from(message, templates)] == []


SAMPLE = '''
def check(name):
    """The disk is full."""
    # The node is gone.
    raise ValueError(f"the queue {name} is closed, " "so nothing runs")
'''


@pytest.mark.parametrize(
    ("message", "is_found"),
    [
        ("the queue … is closed, so nothing runs", True),
        ("the queue … is shut", False),
        ("so nothing runs…the queue", False),
        ("The disk is full", False),
        ("The node is gone", False),
    ],
    ids=["quoted", "reworded", "out of order", "docstring", "comment"],
)
def test_only_a_true_quotation_is_found(message, is_found):
    assert is_quoted_from(message, list(templates_in(SAMPLE))) == is_found
