"""`rayk8s up`, `ls`, `down` and `matrix`."""

from __future__ import annotations

import argparse
import contextlib
import dataclasses
import itertools
import json
import os
import signal
import sys
from collections.abc import Sequence
from pathlib import Path

from .. import fields
from ..errors import BadInput, SetupError
from ..host.programs import DEFAULT_KUBERNETES
from ..kube.client import Client
from ..kube.connection import KubeconfigConnection
from ..options import Option
from ..providers import launch, ownership
from ..providers.identity import Identity
from ..providers.leftovers import clear_leftovers
from ..report import github
from ..settings import from_environment, read_settings, split_list
from ..stacks.builtin.kuberay import KUBERAY
from ..stacks.catalog import STACKS, stack_named


def up(options: argparse.Namespace) -> int:
    def from_flags(option: Option) -> tuple[Sequence[str], Path]:
        return getattr(options, option.key, None) or [], Path()

    settings = dataclasses.replace(read_settings(from_flags, from_environment), reuse=True)
    is_matrix = len(settings.stacks) > 1 or len(settings.versions) > 1
    if is_matrix or not launch.capabilities(settings).is_ours:
        raise BadInput("up starts one kind or embedded platform, with one stack and version")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    lease = launch.acquire(settings)
    lease.release()
    assert lease.record, "only an existing cluster has none"
    print(
        "\n".join(
            [*launch.kept_advice(lease.record), "  test on it: pytest --rayk8s-reuse, with the same options"]
        )
    )
    return 0


def _state(record: ownership.Record) -> str:
    return "in use" if record.in_use() else "kept" if record.kept else "stale"


def ls(options: argparse.Namespace) -> int:
    rows = [
        {
            "name": record.name,
            "state": _state(record),
            "provider": record.provider,
            "stack": record.stack,
            "kubernetes": record.kubernetes,
            "created": fields.format_time(record.created),
            "kubeconfig": str(record.folder / "kubeconfig"),
        }
        for record in ownership.records()
    ]
    if options.json or not rows:
        print(json.dumps(rows) if options.json else "no platforms")
        return 0
    table = [[name.upper() for name in rows[0]], *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    for line in table:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())
    return 0


def down(options: argparse.Namespace) -> int:
    if options.kubeconfig is not None:
        return _clear_cluster(options)
    if options.context:
        raise BadInput("--context needs --kubeconfig")
    failures: list[str] = []
    if options.stale or options.all:
        for name in launch.reap(failures.append):
            print(f"removed {name}")
    known = {record.name: record for record in ownership.records()}
    names = list(known) if options.all else options.names
    if not (names or options.stale or options.all):
        if len(known) > 1:
            raise BadInput(f"say which to remove, or --all: {', '.join(known)}")
        names = list(known)
    if unknown := [name for name in names if name not in known]:
        raise BadInput(f"there is no platform {unknown[0]!r}; `rayk8s ls` lists them")
    for name in names:
        if not known[name].in_use():
            launch.remove(known[name])
            print(f"removed {name}")
        elif options.all:
            print(f"{name} is in use, and stays", file=sys.stderr)
        else:
            raise SetupError(f"{name} is in use by a run that is still going")
    if failures:
        raise SetupError("\n".join(failures))
    return 0


def _clear_cluster(options: argparse.Namespace) -> int:
    if not options.stale or options.all or options.names:
        raise BadInput("--kubeconfig goes with --stale alone: it removes what killed runs left on a cluster")
    connection = KubeconfigConnection(Path(options.kubeconfig).expanduser().absolute(), options.context)
    with contextlib.closing(Client(connection)) as client:
        # Bad credentials are refused here, even if there is nothing to remove.
        client.apis(timeout=10)
        cleared = clear_leftovers(client, Identity.of_cluster(client))
    for key in cleared.removed:
        print(f"removed {key} in {key.namespace}" if key.namespace else f"removed {key}")
    if cleared.problems:
        raise SetupError("\n".join(cleared.problems))
    return 0


def _providers_with(version: str, providers: Sequence[str]) -> list[str]:
    """Those that are known to have this version of Kubernetes."""
    return [
        name
        for name in providers
        if any(f"{each}.".startswith(f"{version}.") for each in launch.OWN_PROVIDERS[name].versions)
    ]


def _matrix_versions(given: Sequence[str]) -> Sequence[str]:
    """Checked as pytest will check them."""
    settings = read_settings(lambda option: (given if option.name == "k8s" else [], Path()))
    return settings.versions or [DEFAULT_KUBERNETES]


def matrix(options: argparse.Namespace) -> int:
    providers = list(dict.fromkeys(split_list(options.rayk8s_provider or ()) or launch.OWN_PROVIDERS))
    for name in providers:
        if name not in launch.OWN_PROVIDERS:
            raise BadInput(f"a matrix is over kind and embedded, not {name!r}")
    asked_stacks = list(dict.fromkeys(split_list(options.rayk8s_stack or ())))
    # A suite that uses `ray_cluster` would fail on the others.
    usual_stacks = [name for name, stack in STACKS.items() if KUBERAY in stack.components]
    stacks = [stack_named(name) for name in asked_stacks or usual_stacks]
    versions = _matrix_versions(options.rayk8s_k8s or [])

    notes, offering = [], {}
    for version in versions:
        offering[version] = _providers_with(version, providers)
        if not offering[version] and version.count(".") == 2:
            # Each provider tries any full version, and its job fails if there is none.
            offering[version] = providers
            notes.append(
                f"Kubernetes {version} is not known to exist for {' or '.join(providers)}, and is tried"
            )
    include = []
    for provider, stack, version in itertools.product(providers, stacks, versions):
        if provider not in offering[version]:
            notes.append(f"left out: {provider} has no Kubernetes {version}")
        else:
            include.append({"provider": provider, "stack": stack.name, "k8s": version})

    _print_notes(notes)
    for version in versions:
        if not any(job["k8s"] == version for job in include):
            offered = [f"{name} has {', '.join(launch.OWN_PROVIDERS[name].versions)}" for name in providers]
            hint = "; ".join([*offered, "any other needs its full version"])
            raise BadInput(f"no job would run Kubernetes {version} ({hint})")
    print(json.dumps({"include": include}))
    return 0


def _print_notes(notes: Sequence[str]) -> None:
    # Nobody reads the log of a job that passed, but an annotation shows on the run's page.
    is_on_github = os.environ.get("GITHUB_ACTIONS") == "true"
    for note in dict.fromkeys(notes):
        print(github.warning(note) if is_on_github else note, file=sys.stderr)
