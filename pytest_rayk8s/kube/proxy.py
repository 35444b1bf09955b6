"""Which proxy leads to an API server, by the rules that kubectl has from Go."""

from __future__ import annotations

import ipaddress
import os
import re
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from ..errors import SetupError

_PORTS = {"http": 80, "https": 443, "socks5": 1080, "socks5h": 1080}
# PySocks garbles the length of a longer one.
_LONGEST_SOCKS_LOGIN = 127
_HOST_AND_PORT = re.compile(r"\[(?P<ipv6>.*)\](?::(?P<ipv6_port>\d*))?|(?P<host>[^:]*):(?P<port>\d*)")
_Address = ipaddress.IPv4Address | ipaddress.IPv6Address


@dataclass(frozen=True)
class Proxy:
    """A proxy. `str()` gives its URL without the login, which is safe to show."""

    scheme: str
    host: str
    port: int
    user: str = field(default="", repr=False)
    password: str = field(default="", repr=False)

    def __str__(self) -> str:
        return f"{self.scheme}://{authority(self.host, self.port)}"

    @property
    def is_socks(self) -> bool:
        return self.scheme.startswith("socks")


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def host_and_port(server: str) -> tuple[str, int]:
    url = urlsplit(server)
    return _as_ascii(url.hostname or ""), url.port or _PORTS.get(url.scheme, 80)


def variable(name: str) -> str:
    """Read a proxy variable, whose name may be in upper or lower case."""
    return (os.environ.get(name.upper()) or os.environ.get(name.lower()) or "").strip()


def from_environment(server: str) -> Proxy | None:
    name = "HTTPS_PROXY" if server.startswith("https:") else "HTTP_PROXY"
    if not variable(name):
        return None
    host, port = host_and_port(server)
    if is_loopback(host):
        return None
    for rule in variable("NO_PROXY").lower().split(","):
        if _exempts(rule.strip(), host, port):
            return None
    return parse(variable(name), name)


def parse(text: str, source: str) -> Proxy:
    """Read a proxy's URL, in which `http://` may be left out. `source` says where it was found."""
    # pytest would print this frame's arguments, and so the password.
    __tracebackhide__ = True

    def unusable(problem: str) -> SetupError:
        return SetupError(f"the proxy in {source} cannot be used: {problem}")

    try:
        url = urlsplit(text if "://" in text else f"http://{text}")
        if "@" in url.path + url.query + url.fragment:
            raise unusable("percent-encode the / ? and # in its login")
        host, port = (url.hostname or "").encode("idna").decode(), url.port
    except ValueError:
        raise unusable("its host or port is not valid") from None
    if url.scheme not in _PORTS:
        raise unusable("its scheme must be http, https, socks5 or socks5h")
    if not re.fullmatch(r"[\w.:%-]+", host):
        raise unusable("its host or port is not valid")
    try:
        user, password = (unquote(part or "", errors="strict") for part in (url.username, url.password))
        longest = max(len(user.encode()), len(password.encode()))
    except UnicodeError:
        raise unusable("its login is not UTF-8; write a % in it as %25") from None
    proxy = Proxy(url.scheme, host, port or _PORTS[url.scheme], user, password)
    if proxy.is_socks and longest > _LONGEST_SOCKS_LOGIN:
        raise unusable(f"a SOCKS user or password may have {_LONGEST_SOCKS_LOGIN} bytes at most")
    return proxy


def is_loopback(host: str) -> bool:
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _exempts(rule: str, host: str, port: int) -> bool:
    """Whether one entry of NO_PROXY covers the server. Like Go, this ignores an entry that makes no sense."""
    if rule == "*":
        return True
    address = _address(host)
    if "/" in rule:
        return address is not None and _is_in_network(address, rule)
    parts = _HOST_AND_PORT.fullmatch(rule)
    if parts:
        rule = parts["ipv6"] or parts["host"] or ""
        only_port = parts["ipv6_port"] or parts["port"]
        if only_port and only_port != str(port):
            return False
    if address:
        return address == _address(rule)
    if rule.startswith((".", "*.")):
        return host.endswith("." + _as_ascii(rule.partition(".")[2]))
    return bool(rule) and f".{host}".endswith("." + _as_ascii(rule))


def _address(host: str) -> _Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _is_in_network(address: _Address, network: str) -> bool:
    try:
        return address in ipaddress.ip_network(network, strict=False)
    except ValueError:
        return False


def _as_ascii(name: str) -> str:
    try:
        return name.encode("idna").decode()
    except UnicodeError:
        return name
