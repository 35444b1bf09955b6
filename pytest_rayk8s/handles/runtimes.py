"""The TrainingRuntimes that `build.train_job` relies on."""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

import tenacity

from ..builders.training import runtime_for
from ..errors import Rejected
from ..fields import Object
from ..health.rules.wrappers import wrapped_templates
from ..kube import deadline
from ..model import kind_of
from .scope import Scope

T = TypeVar("T")
#: Seconds that the webhooks get to learn of a runtime that has just been made.
_CACHE_DELAY = 2


def needed_by(scope: Scope, obj: Object) -> list[Object]:
    """List the runtimes to create. Without Trainer there are none, so that errors name the user's object."""
    runtimes = [runtime_for(each) for each in (obj, *wrapped_templates(obj))]
    return [each for each in runtimes if each and kind_of(each) in scope.provider.client.apis()]


def retry_until_visible(obj: Object, write: Callable[[], T]) -> T:
    """Call `write`. Retry a TrainJob that is refused because a webhook has not seen its runtime yet."""
    if obj["kind"] != "TrainJob":
        return write()
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(_lacks_runtime),
        stop=tenacity.stop_after_delay(deadline.left(_CACHE_DELAY)),
        wait=tenacity.wait_fixed(0.05),
        reraise=True,
    )(write)


def _lacks_runtime(error: BaseException) -> bool:
    return isinstance(error, Rejected) and "TrainingRuntime" in str(error) and "not found" in str(error)
