import contextlib
import io
import json
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from pytest_rayk8s import SetupError
from pytest_rayk8s.host.cache import cached
from pytest_rayk8s.host.download import repository_tag
from pytest_rayk8s.providers import launch, ownership
from pytest_rayk8s.providers.kind import images
from pytest_rayk8s.providers.kind.engine import Engine


@pytest.fixture(autouse=True)
def own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("RAYK8S_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("RAYK8S_STATE_DIR", str(tmp_path / "state"))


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


def test_interrupted_fill_is_not_taken_for_whole():
    def interrupted(folder):
        (folder / "half").touch()
        raise KeyboardInterrupt

    with contextlib.suppress(KeyboardInterrupt):
        cached("things", "one", interrupted)
    folder = cached("things", "one", lambda folder: (folder / "whole").touch())
    assert [path.name for path in folder.glob("[!.]*")] == ["whole"]


def test_only_a_record_that_nobody_holds_or_keeps_is_reaped():
    (live, live_lock), (kept, kept_lock), (dead, dead_lock) = (ownership.begin("embedded") for _ in range(3))
    kept.kept = True
    kept.save()
    (stranger := ownership.platforms_folder() / "rayk8s-stranger").mkdir()
    kept_lock.close()
    dead_lock.close()
    with live_lock:
        assert launch.reap() == [dead.name]
    assert set(ownership.platforms_folder().iterdir()) == {live.folder, kept.folder, stranger}


@pytest.mark.parametrize("text", ["", "[]", '{"format": 99, "provider": "kind"}', '{"format": 1}'])
def test_record_that_cannot_be_read_is_left_alone(text):
    (folder := ownership.platforms_folder() / "rayk8s-odd").mkdir(parents=True)
    (folder / "record.json").write_text(text)
    assert launch.reap() == []
    assert (folder / "record.json").read_text() == text


def test_record_of_format_1_opens(tmp_path):
    stored = {
        "format": 1,
        "provider": "kind",
        "stack": "kueue",
        "kept": True,
        "details": {"engine": "docker"},
    }
    (tmp_path / "record.json").write_text(json.dumps(stored))
    record = ownership.Record.read(tmp_path)
    assert (record.stack, record.kept, record.details) == ("kueue", True, {"engine": "docker"})


@pytest.mark.parametrize(
    ("short", "full"),
    [
        ("ray", "docker.io/library/ray:latest"),
        ("a/b:1", "docker.io/a/b:1"),
        ("localhost:5000/b", "localhost:5000/b:latest"),
    ],
)
def test_image_names_as_containerd_lists_them(short, full):
    assert images.full_name(short) == full


def test_script_cannot_be_made_into_an_image(tmp_path):
    (script := tmp_path / "manager").write_text("#!/bin/sh\n")
    with pytest.raises(SetupError, match="CGO_ENABLED=0"):
        images.from_program("kuberay", script, tmp_path / "image.tar")


def test_engine_gets_no_kubeconfig_and_no_loopback_proxy(monkeypatch):
    for name, value in {
        "KUBECONFIG": "mine",
        "HTTP_PROXY": "http://127.0.0.1:9",
        "https_proxy": "proxy.corp:80",
    }.items():
        monkeypatch.setenv(name, value)
    env = Engine("podman", {}).env
    assert (env["KUBECONFIG"], env.get("HTTP_PROXY"), env["https_proxy"]) == (
        "/dev/null",
        None,
        "proxy.corp:80",
    )
