"""Limits on what a file may hold. No real manifest comes near them; a file past them could hang a run."""

from __future__ import annotations

from ..errors import BadInput

MAX_DEPTH = 200
MAX_ALIASED_VALUES = 1_000_000


def too_deep(name: str, line: int) -> BadInput:
    return BadInput(f"{name}:{line}: is nested deeper than the limit of {MAX_DEPTH} levels")
