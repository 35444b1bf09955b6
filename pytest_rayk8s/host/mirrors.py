"""Servers that we download from. A mirror's URL may hold a password or a token, which is never shown."""

from __future__ import annotations

import base64
import os
import re
from dataclasses import dataclass, field
from urllib.parse import SplitResult, unquote, urlsplit

from ..errors import SetupError

GITHUB_VARIABLE = "RAYK8S_GITHUB_URL"
RELEASES_VARIABLE = "RAYK8S_RELEASES_URL"
CONDA_VARIABLE = "RAYK8S_CONDA_URL"
_LOGIN = re.compile(r"(?<=://)[^/\s]*@")


@dataclass(frozen=True)
class Server:
    #: Without a login, and without a slash at its end.
    url: str = field(repr=False)
    #: What messages call it.
    name: str
    #: The variable that names a mirror of it.
    variable: str
    authorization: str = field(default="", repr=False)

    def hide_in(self, text: str) -> str:
        """`text` without what may be secret in the URL: its login and, for a token, its path."""
        text = without_logins(text)
        parts = urlsplit(self.url)
        if parts.netloc and parts.path:
            text = text.replace(parts.path, "/…")
        return text


def without_logins(text: str) -> str:
    return _LOGIN.sub("", text)


def github() -> Server:
    return mirror(GITHUB_VARIABLE) or Server("https://github.com", "GitHub", GITHUB_VARIABLE)


def release_site(host: str) -> Server:
    """The site `host`, or the folder with that name on the user's mirror of such sites."""
    found = mirror(RELEASES_VARIABLE)
    if found:
        return Server(f"{found.url}/{host}", found.name, found.variable, found.authorization)
    return Server(f"https://{host}", host, RELEASES_VARIABLE)


def mirror(variable: str) -> Server | None:
    """The server that the environment's `variable` names, if it is set."""
    value = os.environ.get(variable, "").strip()
    if not value:
        return None
    parts = _parsed(value)
    if not parts:
        raise SetupError(
            f"{variable} must be an http, https or file URL without a query, "
            "in whose password any of / ? # is percent-encoded"
        )
    host = parts.netloc.rpartition("@")[2]
    authorization = ""
    if parts.username is not None:
        login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
        authorization = f"Basic {base64.b64encode(login.encode()).decode()}"
    url = f"{parts.scheme}://{host}{parts.path.rstrip('/')}"
    return Server(url, f"{host or parts.path} ({variable})", variable, authorization)


def _parsed(url: str) -> SplitResult | None:
    try:
        parts = urlsplit(url)
        has_address = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return None
    if parts.scheme == "file":
        return parts
    # These mean that a password's special character has been taken for the end of the host.
    is_cut = "@" in parts.path or parts.query or parts.fragment
    if parts.scheme in ("http", "https") and has_address and not is_cut:
        return parts
    return None
