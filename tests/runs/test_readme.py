"""The README's test fails with the message that the README shows."""

import re

from ..support.manual import README, blocks


def without_what_varies(text):
    """Take out the elapsed time and the random end of a pod's name."""
    text = re.sub(r"after [\d.]+s", "after N s", text)
    return re.sub(r"(Pod/\S+)-\w{5}\b", r"\1", text)


def test_readme_shows_the_real_failure(project):
    [source], [shown] = blocks(README, "python"), blocks(README, "text")
    result = project.write(source).run()
    result.assert_outcomes(failed=1)
    prefix = "E       "
    printed = [line.removeprefix(prefix) for line in result.outlines if line.startswith(prefix)]
    message = "\n".join(printed).removeprefix("pytest_rayk8s.errors.")
    assert without_what_varies(message) == without_what_varies(shown.strip())
