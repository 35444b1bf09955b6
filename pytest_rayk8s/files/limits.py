"""What no real manifest comes near, and what would crash or hang the code that walks the values."""

from __future__ import annotations

from ..errors import BadInput

MAX_DEPTH = 200
MAX_ALIASED_VALUES = 1_000_000


def too_deep(name: str, line: int) -> BadInput:
    return BadInput(f"{name}:{line}: is nested deeper than the limit of {MAX_DEPTH} levels")
