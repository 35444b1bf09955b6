"""Surroundings that the product must neither use nor change."""

import json
import os
import socket
import threading


def run_beside_a_decoy(project, monkeypatch, source):
    """Everything in the user's surroundings points at a listener, which nothing may contact."""
    contacts = []
    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=lambda: contacts.append(_accept(listener)), daemon=True).start()
        host, port = listener.getsockname()
        parts = {
            "clusters": ("cluster", {"server": f"http://{host}:{port}"}),
            "users": ("user", {"token": "t"}),
        }
        parts["contexts"] = ("context", {"cluster": "decoy", "user": "decoy"})
        config = {name: [{"name": "decoy", key: value}] for name, (key, value) in parts.items()}
        (decoy := project.path / "home/.kube/config").parent.mkdir(parents=True)
        decoy.write_text(
            before := json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": "decoy", **config})
        )
        surroundings = {
            "HOME": project.path / "home",
            "KUBECONFIG": decoy,
            "RAYK8S_MIRROR": os.environ.get("RAYK8S_MIRROR", ""),
        }
        surroundings |= {
            "KUBERNETES_SERVICE_HOST": host,
            "KUBERNETES_SERVICE_PORT": port,
            "NO_PROXY": "",
            "no_proxy": "",
        }
        for name in ("http_proxy", "https_proxy", "all_proxy"):
            surroundings |= dict.fromkeys((name, name.upper()), f"http://{host}:{port}")
        with monkeypatch.context() as patch:
            for name, value in surroundings.items():
                patch.setenv(name, str(value))
            project.write(source).run().assert_outcomes(passed=1)
        assert contacts == []
    assert decoy.read_text() == before
    assert list(decoy.parent.iterdir()) == [decoy]


def _accept(listener):
    try:
        return listener.accept()[0].recv(200)
    except OSError:
        return None
