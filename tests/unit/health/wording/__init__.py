"""What each rule says, word for word, and when it changes its mind. These words are what a user acts on."""

import pytest

pytest.register_assert_rewrite(f"{__name__}.table")
