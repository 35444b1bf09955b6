import re

from hypothesis import given
from hypothesis import strategies as st

from pytest_rayk8s.report import evidence, github


@given(st.text())
def test_any_test_id_makes_a_safe_folder_of_its_own(test_id):
    name = evidence.folder_name(test_id)
    assert re.fullmatch(r"\w[\w-]{0,99}", name, re.ASCII)
    assert name.lower() != evidence.folder_name(f"other/{test_id}").lower()


def test_folder_that_is_not_evidence_is_never_emptied(tmp_path):
    (tmp_path / "mine").touch()
    evidence.begin(tmp_path)
    assert (tmp_path / "mine").exists()


def test_users_text_cannot_leave_an_annotation_or_summary():
    hostile = "a,b::c\n::error::forged 100%\n\n</pre># heading"
    line = github.annotation("t.py", 3, hostile, hostile)
    assert "\n" not in line
    assert line.startswith("::error file=t.py,line=3,title=a%2Cb%3A%3Ac%0A")
    summary = github.summary(hostile, hostile, "")
    assert summary.count("</pre>") == 1
    assert "\n" not in summary.strip()
