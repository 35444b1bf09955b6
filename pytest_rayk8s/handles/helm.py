"""Running the real Helm, as a sandbox's user and in its namespace."""

from __future__ import annotations

import copy
import json
import os
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ..configuration import merge
from ..errors import BadInput, Rejected, WaitTimeout
from ..fields import Object
from ..files.decoding import read_file
from ..files.objects import from_text
from ..files.syntax import parse
from ..host.cache import write_private
from ..host.folders import temporary_folder, writing
from ..host.processes import environment, run, tail
from ..host.programs import program
from ..integrations.sdk_kubeconfig import write_kubeconfig
from ..kube import deadline
from ..model import Verdict
from .scope import Scope

#: A dict, the path of a values file, or a list of these of which the later win.
Values = Mapping[str, Any] | str | os.PathLike[str] | Sequence[Mapping[str, Any] | str | os.PathLike[str]]
_LONGEST_RUN = 24 * 3600


@dataclass(frozen=True)
class Chart:
    """What a release is made from."""

    #: An absolute path, or a reference such as "repo/name" or "oci://…".
    source: str
    version: str
    values: Object

    def changed(
        self, source: str | os.PathLike[str] | None, version: str | None, values: Values | None
    ) -> Chart:
        """Return a copy with the values merged in. A new source drops the old version."""
        chart = replace(self, values=merge(copy.deepcopy(self.values), _read_values(values)))
        if source is not None:
            chart = replace(chart, source=_locate_chart(source), version="")
        return chart if version is None else replace(chart, version=version)


def _locate_chart(source: str | os.PathLike[str]) -> str:
    path = Path(source)
    if path.exists():
        return str(path.absolute())
    is_reference = isinstance(source, str) and "/" in source and not source.startswith((".", "/", "-"))
    if not is_reference:
        raise BadInput(f"there is no chart at {path}")
    return str(source)


def _read_values(values: Values | None) -> Object:
    if values is None:
        return {}
    if isinstance(values, Mapping):
        try:
            plain: Object = json.loads(json.dumps(dict(values)))
        except (TypeError, ValueError) as error:
            raise BadInput(f"a chart's values must hold only what JSON can: {error}") from None
        return plain
    if isinstance(values, (str, os.PathLike)):
        documents = [each for each, _ in parse(read_file(Path(values)), str(values)) if each is not None]
        if not all(isinstance(each, dict) for each in documents):
            raise BadInput(f"{values}: a file of values holds a mapping")
        return _read_values(documents)
    merged: Object = {}
    for each in values:
        merge(merged, _read_values(each))
    return merged


class Helm:
    """The `helm` commands for one release."""

    def __init__(self, scope: Scope, release: str) -> None:
        self._scope = scope
        self._release = release

    def render(self, chart: Chart, *, is_upgrade: bool) -> list[Object]:
        """Return the objects that the chart would install, including its CRDs and hooks."""
        flags = ["--include-crds", "--skip-tests"]
        if is_upgrade:
            flags.append("--is-upgrade")
        flags += ["--kube-version", self._scope.provider.kubernetes]
        flags += [f"--api-versions={name}" for name in self._api_versions()]
        result = self._run(["template", *flags], chart)
        if result.returncode:
            # The chart may need `lookup`. A server dry run is only the fallback, because it fails on
            # kinds whose CRDs are not installed yet.
            result = self._run(["template", "--dry-run=server", *flags], chart)
        if result.returncode:
            raise BadInput(f"the chart {chart.source} cannot be rendered:\n{self._error_output(result)}")
        return from_text(result.stdout, chart.source)

    def manifest(self) -> list[Object]:
        """The objects of the release's latest revision; none if there is no such release."""
        result = self._run(["get", "manifest"])
        return [] if result.returncode else from_text(result.stdout, f"the release {self._release}")

    def change(
        self, verb: str, chart: Chart | None, *, hooks: bool, meanwhile: Callable[[Any], object] | None
    ) -> None:
        """Install, upgrade or uninstall. Helm waits for its hooks, and for nothing else."""
        flags = [f"--timeout={deadline.left(_LONGEST_RUN):.0f}s"]
        if not hooks:
            flags.append("--no-hooks")
        result = self._run([verb, *flags], chart, meanwhile)
        if result.returncode:
            raise Rejected(
                f"helm {verb} {self._release} failed:\n{self._error_output(result)}", reason="Helm"
            )

    def _api_versions(self) -> list[str]:
        """List the cluster's APIs for `helm template`, which would otherwise assume a plain cluster."""
        names = set()
        for api in self._scope.client.apis().values():
            for version in api.versions:
                group_version = api.at(version).api_version
                names |= {group_version, f"{group_version}/{api.kind.name}"}
        return sorted(names)

    def _run(
        self,
        arguments: Sequence[str],
        chart: Chart | None = None,
        meanwhile: Callable[[Any], object] | None = None,
    ) -> subprocess.CompletedProcess[str]:
        scope = self._scope
        transport = scope.client.transport
        with writing(temporary_folder()):
            scratch = tempfile.TemporaryDirectory(prefix="rayk8s-helm-")
        with scratch as folder:
            kubeconfig = Path(folder, "kubeconfig")
            write_kubeconfig(kubeconfig, transport.connection, scope.namespace, transport.impersonate)
            command: list[str | Path] = [program("helm"), *arguments, f"--namespace={scope.namespace}"]
            operands = [self._release]
            if chart:
                command += ["--values", write_private(Path(folder, "values.json"), json.dumps(chart.values))]
                if chart.version:
                    command.append(f"--version={chart.version}")
                operands.append(chart.source)
            # The release is kept in the cluster, whatever the user's own Helm is set to.
            env = environment(KUBECONFIG=str(kubeconfig), HELM_DRIVER="secret")
            limit = deadline.left(_LONGEST_RUN)
            result = run(
                [*command, "--", *operands], timeout=limit, env=env, check=False, meanwhile=meanwhile
            )
        if result.returncode and not deadline.left():
            message = f"helm {arguments[0]} {self._release} did not end in time"
            raise WaitTimeout(message, Verdict("waiting", "Helm", message))
        return result

    def _error_output(self, result: subprocess.CompletedProcess[str]) -> str:
        return tail(self._scope.redactor.text(result.stderr))
