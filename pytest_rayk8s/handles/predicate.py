"""A test's own condition on an object."""

from __future__ import annotations

import copy
import inspect
from collections.abc import Callable

from ..errors import BadInput
from ..fields import Object


class Predicate:
    """A test's function, which gets a copy of the object. A `LookupError` from it means "not yet"."""

    def __init__(self, function: Callable[[Object], object]) -> None:
        self._function = function
        #: What the last call raised, if that was taken for "not yet".
        self.swallowed: LookupError | None = None

    def __call__(self, obj: Object) -> bool:
        self.swallowed = None
        try:
            answer = self._function(copy.deepcopy(obj))
        except LookupError as error:
            # A field that is not there yet, or one that is misspelt.
            self.swallowed = error
            return False
        if inspect.iscoroutine(answer):
            answer.close()
        if inspect.isawaitable(answer):
            raise BadInput("this predicate must be awaited, which only the handles of arayk8s can do")
        return bool(answer)
