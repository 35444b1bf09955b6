"""Ray's own client, with a cluster's token for as long as it is connected."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator, Mapping
from importlib import import_module
from typing import Any

from ..errors import SetupError


def installed_ray() -> Any:
    """Import Ray, and check that its client is installed and not connected yet."""
    try:
        import_module("grpc")
        ray = import_module("ray")
    except ImportError as error:
        raise SetupError(f"connect() needs Ray's client: pip install 'ray[client]' ({error})") from None
    if ray.is_initialized():
        raise SetupError("this process is connected to Ray already; leave that block, or call ray.shutdown()")
    return ray


@contextlib.contextmanager
def connected(ray: Any, address: str, token: str | None, options: Mapping[str, Any]) -> Iterator[Any]:
    variables = {
        "RAY_AUTH_MODE": "token" if token else "disabled",
        "RAY_AUTH_TOKEN": token,
        "RAY_AUTH_TOKEN_PATH": None,
    }
    before = {name: os.environ.get(name) for name in variables}
    _set_auth_variables(variables)
    try:
        yield ray.init(f"ray://{address}", **options)
    finally:
        try:
            ray.shutdown()
        finally:
            _set_auth_variables(before)


def _set_auth_variables(variables: Mapping[str, str | None]) -> None:
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    # Ray reads these once, and has no public way to read them again. Before 2.52 it has no tokens.
    core = import_module("ray._raylet")
    if hasattr(core, "AuthenticationTokenLoader"):
        core.Config.initialize("")
        core.AuthenticationTokenLoader.instance().reset_cache()
