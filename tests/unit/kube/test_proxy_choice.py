"""Which proxy is chosen, by the rules of Go's httpproxy. Nothing here opens a connection."""

import pytest

from pytest_rayk8s.errors import SetupError
from pytest_rayk8s.kube.connection import KubeconfigConnection

from .server import kubeconfig

pytestmark = pytest.mark.usefixtures("no_proxy_variables")


@pytest.fixture
def chosen(monkeypatch, tmp_path):
    def chosen(server, proxy_url="", **variables):
        for name, value in variables.items():
            monkeypatch.setenv(name, value)
        return KubeconfigConnection(kubeconfig(tmp_path, server, **{"proxy-url": proxy_url})).proxy

    return chosen


@pytest.mark.parametrize(
    ("no_proxy", "server", "is_direct"),
    [
        ("", "localhost:6443", True),
        ("", "127.0.0.2", True),
        ("", "[::1]:6443", True),
        ("", "192.0.2.7", False),
        ("*", "api.invalid", True),
        ("a.invalid, * ", "192.0.2.7", True),
        ("a.invalid, 192.0.2.0/24", "192.0.2.7:6443", True),
        ("192.0.2.99/24", "192.0.2.7", True),
        ("192.0.2.0/30", "192.0.2.7", False),
        ("192.0.2.0/24", "api.invalid", False),
        ("192.0.2.0/24", "[2001:db8::1]", False),
        ("192.0.2.0/24", "[::ffff:192.0.2.7]", True),
        ("2001:db8::/32", "[2001:db8::1]:6443", True),
        ("2001:DB8:0::1", "[2001:db8::1]:6443", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]:6443", True),
        ("[2001:db8::1]:6443", "[2001:db8::1]", False),
        ("192.0.2.7", "192.0.2.7:6443", True),
        ("192.0.2.7:6443", "192.0.2.7:6443", True),
        ("192.0.2.7:443", "192.0.2.7:6443", False),
        ("2.7", "192.0.2.7", False),
        ("corp.invalid", "corp.invalid", True),
        ("CORP.invalid", "api.Corp.invalid", True),
        ("corp.invalid", "mycorp.invalid", False),
        (".corp.invalid", "api.corp.invalid", True),
        (".corp.invalid", "corp.invalid", False),
        ("*.corp.invalid", "api.corp.invalid", True),
        ("*.corp.invalid", "corp.invalid", False),
        ("corp.invalid:443", "api.corp.invalid", True),
        ("corp.invalid:443", "api.corp.invalid:6443", False),
        ("bücher.invalid", "xn--bcher-kva.invalid", True),
        (",,:443,/,[,192.0.2.0/99,é..é", "192.0.2.7", False),
        (",,:443,/,[,192.0.2.0/99,é..é", "api.invalid", False),
    ],
)
def test_no_proxy(chosen, no_proxy, server, is_direct):
    proxy = chosen(f"https://{server}", HTTPS_PROXY="http://proxy.invalid", NO_PROXY=no_proxy)
    assert (proxy is None) == is_direct


@pytest.mark.parametrize(
    ("scheme", "variables", "expected"),
    [
        ("https", {"HTTPS_PROXY": "a.invalid:3128", "https_proxy": "b.invalid"}, "http://a.invalid:3128"),
        ("https", {"HTTPS_PROXY": "", "https_proxy": " b.invalid\n"}, "http://b.invalid:80"),
        ("https", {"HTTP_PROXY": "a.invalid", "ALL_PROXY": "b.invalid"}, "None"),
        ("http", {"HTTP_PROXY": "HTTPS://a.invalid/", "HTTPS_PROXY": "b.invalid"}, "https://a.invalid:443"),
        ("https", {"HTTPS_PROXY": "socks5://me:s3cr3t@[2001:db8::1]"}, "socks5://[2001:db8::1]:1080"),
        ("https", {"HTTPS_PROXY": "me:s3@cr3t@a.invalid:1"}, "http://a.invalid:1"),
        ("https", {"HTTPS_PROXY": "a.invalid", "no_proxy": "api.invalid"}, "None"),
        ("https", {"HTTPS_PROXY": "nonsense://", "NO_PROXY": "*"}, "None"),
    ],
)
def test_variables(chosen, scheme, variables, expected):
    proxy = chosen(f"{scheme}://api.invalid", **variables)
    assert str(proxy) == expected
    assert "cr3t" not in repr(proxy)


def test_kubeconfigs_proxy_comes_first_even_for_loopback(chosen):
    proxy = chosen("https://localhost", "socks5://a.invalid:1", HTTPS_PROXY="b.invalid", NO_PROXY="*")
    assert str(proxy) == "socks5://a.invalid:1"


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        ("socks4://me:{}@a.invalid", "http, https, socks5 or socks5h"),
        ("http://me:{}@a.invalid:port", "host or port"),
        ("http://me:{}@a.invalid:70000", "host or port"),
        ("http://me:{}@", "host or port"),
        ("http://me:{}@a b.invalid", "host or port"),
        ("http://me:{}@a..invalid", "host or port"),
        ("http://me:{}@[::1", "host or port"),
        ("http://me:{}/x@a.invalid", "percent-encode"),
        ("http://me:12#{}@a.invalid", "percent-encode"),
        ("http://me:{}%ff@a.invalid", "%25"),
        ("socks5://me:{}" + "x" * 130 + "@a.invalid", "127 bytes"),
    ],
)
@pytest.mark.parametrize("source", ["HTTPS_PROXY", "proxy_url"])
def test_unusable_proxy_is_named_but_not_quoted(chosen, source, template, cause):
    with pytest.raises(SetupError, match=cause) as caught:
        chosen("https://api.invalid", **{source: template.format("s3cr3t")})
    assert source.replace("y_u", "y-u") in str(caught.value)
    # pytest prints each frame's arguments.
    assert "s3cr3t" not in str(caught.getrepr(funcargs=True)).split("pytest_rayk8s/kube", 1)[-1]
    assert "s3cr3t" not in str(caught.value)
