"""Where there is no `fcntl`, as on Windows."""

import os

import pytest

TESTS = """
    import pytest

    def test_of_something_else():
        assert 1 + 1 == 2

    def test_that_needs_a_platform(rayk8s):
        assert rayk8s.namespace

    @pytest.mark.rayk8s(containers=True)
    def test_that_needs_containers(rayk8s):
        assert rayk8s.namespace
"""


@pytest.fixture
def project(project, monkeypatch):
    # filelock has a way of its own on Windows, so it is loaded first.
    project.write("import sys, filelock\nsys.modules['fcntl'] = None", "sitecustomize")
    monkeypatch.setenv("PYTHONPATH", str(project.path), prepend=os.pathsep)
    return project


def test_only_tests_that_need_a_platform_fail_and_they_say_why(project):
    result = project.write(TESTS).run("-n", "1", "--rayk8s-provider=auto")
    result.assert_outcomes(passed=1, errors=2)
    result.stdout.fnmatch_lines(["rayk8s: *inside WSL", "*SetupError*inside WSL", "*SetupError*inside WSL*"])


def test_doctor_says_so(project):
    result = project.rayk8s("doctor")
    assert result.ret == 1
    result.stdout.fnmatch_lines(["*fix: *inside WSL"])
