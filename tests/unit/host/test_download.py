import io
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pytest_rayk8s import SetupError
from pytest_rayk8s.host.download import repository_tag


def archive():
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name in ("repo-1/config/a.yaml", "repo-1/../../escaped"):
            member = tarfile.TarInfo(name)
            member.size = 2
            tar.addfile(member, io.BytesIO(b"ok"))
    return buffer.getvalue()


@pytest.fixture
def replies(monkeypatch):
    """What a loopback server in place of GitHub does with each request in turn."""
    plan, over = [], threading.Event()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            reply, body = plan.pop(0), archive()
            if reply == "silence":
                over.wait()
                return
            self.send_response(reply if isinstance(reply, int) else 200)
            if reply != "cut without a length":
                self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:-6] if str(reply).startswith("cut") else body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("RAYK8S_GITHUB_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield plan
        over.set()
        server.shutdown()


@pytest.mark.parametrize("fault", [503, 429, "silence", "cut", "cut without a length"])
def test_download_gets_past_a_passing_fault_and_is_then_cached(replies, tmp_path, fault):
    replies += [fault, 200]
    folder = repository_tag("org/repo", "v1", timeout=0.5)
    assert (folder / "config/a.yaml").read_text() == "ok"
    assert not replies
    assert not list(tmp_path.rglob("escaped"))
    assert repository_tag("org/repo", "v1") == folder


@pytest.mark.parametrize("plan", [[404], ["cut", "cut"]])
def test_download_that_fails_for_good_leaves_nothing(replies, tmp_path, plan):
    replies += plan
    with pytest.raises(SetupError, match="org/repo v9 cannot be downloaded"):
        repository_tag("org/repo", "v9", attempts=2)
    assert not [path for path in (tmp_path / "cache/sources").iterdir() if path.is_dir()]
