"""Cutting logs and messages down to the lines that matter."""

import pytest

from pytest_rayk8s.health.digest import key_lines, plain, shorten, summarize

TRACEBACK = """\
Traceback (most recent call last):
  File "outer.py", line 1, in <module>
    train()
  File "inner.py", line 9, in train
    rows["label"]
    ~~~~^^^^^^^^^
KeyError: 'label'"""


def test_colours_and_carriage_returns_go():
    assert plain("\x1b[31mred\x1b[0m\r\nnext\x07") == "red\nnext"


def test_long_line_keeps_both_ends():
    assert shorten("a" * 600) == "a" * 600
    assert shorten("a" * 301 + "z" * 300) == f"{'a' * 300} … {'z' * 300}"
    assert shorten('{"msg":"no",\t"n":1,"stacktrace":"main.go:1"} ') == '{"msg":"no", "n":1}'


def test_exception_comes_with_its_last_frame():
    assert key_lines(TRACEBACK) == [
        '  File "inner.py", line 9, in train',
        '    rows["label"]',
        "KeyError: 'label'",
    ]


@pytest.mark.parametrize(("between", "is_shown"), [(0, True), (3, True), (4, False)])
def test_frame_far_above_is_not_the_exceptions(between, is_shown):
    frame = '  File "a.py", line 1'
    lines = key_lines("\n".join([frame, *["noise"] * between, "ValueError: no"]))
    assert (frame in lines) is is_shown


def test_many_errors_are_cut_to_the_first_and_last():
    errors = [f"ERROR {letter}" for letter in "abcdefghijk"]
    assert key_lines("\n".join(errors)) == errors[:4] + errors[-4:]
    assert key_lines("\n".join(errors), limit=3) == errors[:1] + errors[-2:]


def test_errors_that_differ_in_numbers_alone_count_once():
    assert key_lines("ERROR try 1 failed\nERROR try 22 failed\nERROR try  failed") == ["ERROR try 1 failed"]


def test_log_without_an_error_gives_its_end_without_go_frames():
    log = "\n".join([*"abcdefghij", "goroutine 1 [running]:", "\t/src/main.go:12 +0x1d"])
    assert key_lines(log) == list("cdefghij")


@pytest.mark.parametrize(
    ("message", "summary"),
    [
        ("", ""),
        ("  one line\n", "one line"),
        ("It failed:\nfirst\nlast", "It failed: last"),
        ("It failed\nERROR the cause\ngoodbye", "It failed: ERROR the cause"),
        (f"It failed, last available logs (truncated):\n{TRACEBACK}", "It failed: KeyError: 'label'"),
        (
            "It failed\nKeyError: 1\nRuntimeError: Traceback (most recent call last):",
            "It failed: KeyError: 1",
        ),
    ],
)
def test_message_on_one_line(message, summary):
    assert summarize(message) == summary
