"""Taking a program out of an image, with real crane and a registry on loopback."""

import io
import json
import shutil
import socket
import tarfile
from pathlib import Path

import pytest

from pytest_rayk8s import SetupError
from pytest_rayk8s.host import programs, registries
from pytest_rayk8s.host.golang import ARCHITECTURE

from ...support.registry import digest_of, serving

PROGRAM = Path(shutil.which("true")).read_bytes()


@pytest.fixture(scope="module")
def crane():
    return programs.program("crane")


@pytest.fixture(autouse=True)
def empty_cache(crane, tmp_path, monkeypatch):
    monkeypatch.setenv("RAYK8S_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(registries, "program", lambda name: crane)


def tar_of(files):
    """Text is the target of a link."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            if isinstance(content, str):
                member.type, member.linkname = tarfile.SYMTYPE, content
                tar.addfile(member)
            else:
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def image_of(tmp_path):
    def image_of(*layers, **config):
        names = [f"{index}.tar" for index in range(len(layers))]
        contents = [tar_of(layer) for layer in layers]
        rootfs = {"type": "layers", "diff_ids": [digest_of(content) for content in contents]}
        described = {
            "manifest.json": [{"Config": "config.json", "Layers": names}],
            "config.json": {"architecture": ARCHITECTURE, "os": "linux", "config": config, "rootfs": rootfs},
        }
        files = {name: json.dumps(value).encode() for name, value in described.items()}
        archive = tmp_path / "image.tar"
        archive.write_bytes(tar_of(files | dict(zip(names, contents, strict=True))))
        return serving(archive)

    return image_of


def take(registry, *command, is_release=True):
    return registries.program_in(f"{registry.address}/operator:v1", command, is_release=is_release)


def test_entry_point_comes_from_the_top_layer_and_a_release_is_asked_for_once(image_of):
    with image_of(
        {"manager": b"old"}, {"manager": PROGRAM}, Entrypoint=["/manager", "run"], Cmd=["-v"]
    ) as at:
        program = take(at)
        assert (program.path.read_bytes(), program[1:]) == (PROGRAM, (("run",), ("-v",)))
        at.requests.clear()
        assert take(at) == program
        assert not at.requests


def test_containers_command_is_found_on_the_images_path_and_through_links(image_of):
    with image_of({"opt/real": PROGRAM, "tools/run": "../opt/real"}, Env=["PATH=/bin:/tools"]) as at:
        program = take(at, "run", "serve")
    assert (program.path.read_bytes(), program.arguments) == (PROGRAM, ("serve",))


def test_tag_that_may_move_is_looked_up_again(image_of):
    with image_of({"manager": PROGRAM}) as at:
        take(at, "/manager", is_release=False)
        at.requests.clear()
        take(at, "/manager", is_release=False)
        assert any("/manifests/" in path for path in at.requests)
        assert not any("/blobs/" in path for path in at.requests)


def test_layer_that_does_not_match_its_digest_is_refused_and_not_kept(image_of):
    with image_of({"manager": PROGRAM}) as at:
        digest = json.loads(at.manifest)["layers"][0]["digest"]
        genuine = at.blobs[digest]
        # The time in gzip's header: the layer still unpacks, so only its digest can tell.
        at.blobs[digest] = genuine[:4] + b"\1\1\1\1" + genuine[8:]
        with pytest.raises(SetupError, match="checksum"):
            take(at, "/manager")
        at.blobs[digest] = genuine
        assert take(at, "/manager").path.read_bytes() == PROGRAM


@pytest.mark.parametrize(
    ("files", "reason"),
    [
        ({"other": PROGRAM}, "the image has no program /manager"),
        ({"manager": "manager"}, "the image has no program /manager"),
        ({"manager": shutil.which("true")}, "the image has no program /manager"),
        ({"manager": b"#!/bin/sh\n"}, "its program is not one for"),
        ({"manager": PROGRAM.replace(b"libc.so.6", b"libq.so.6")}, "needs a library.*libq"),
        ({"manager": PROGRAM.replace(b"/ld-linux", b"/ld-other")}, "needs a dynamic loader"),
    ],
    ids=["missing", "circle", "link to the host", "script", "library", "loader"],
)
def test_program_that_cannot_start_here_says_why(image_of, files, reason):
    with image_of(files) as at, pytest.raises(SetupError, match=reason):
        take(at, "/manager")


def test_silent_registry_is_given_up(monkeypatch):
    monkeypatch.setattr(registries, "FIRST_ANSWER_LIMIT", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        image = f"127.0.0.1:{silent.getsockname()[1]}/operator:v1"
        with pytest.raises(SetupError, match=r"did not answer|timed out"):
            registries.program_in(image, (), is_release=True)


def test_registry_that_refuses_the_connection_is_given_up(monkeypatch):
    monkeypatch.setattr(registries, "FIRST_ANSWER_LIMIT", 60)
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        image = f"127.0.0.1:{not_listening.getsockname()[1]}/operator:v1"
        with pytest.raises(SetupError, match="cannot be reached"):
            registries.program_in(image, (), is_release=True)
