"""What a component and a stack are."""

from __future__ import annotations

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from ..configuration import Configuration
from ..errors import SetupError
from ..fields import Object
from ..files.objects import Manifest
from ..host.cache import write_private

Wrapping = Literal["nothing", "queue", "appwrapper", "mcad"]


@dataclass
class Local:
    """What an operator is given to run as a local process. Its recipe may edit the lists and `env`."""

    #: What will be applied, its webhooks already pointed at `webhook_port`.
    objects: list[Object]
    program: Path
    folder: Path
    namespace: str
    #: Holds the rights of the operator's own service account. It is also in $KUBECONFIG.
    kubeconfig: Path
    #: Where the operator must serve /healthz.
    health_address: str
    webhook_port: int
    #: Holds tls.crt and tls.key for the webhook.
    cert_dir: Path
    env: dict[str, str] = field(default_factory=dict)
    #: What `adjust` and the test have added to the Deployment's. The recipe's own flags come after these.
    arguments: list[str] = field(default_factory=list)

    @property
    def webhook(self) -> Object:
        """The `webhook` section of a controller-runtime configuration."""
        return {"host": "127.0.0.1", "port": self.webhook_port, "certDir": str(self.cert_dir)}

    def write(self, name: str, configuration: Object) -> Path:
        return write_private(self.folder / name, json.dumps(configuration))


@dataclass(frozen=True)
class Component:
    """An operator, or any set of objects, at a pinned version.

    Its objects come from one of `kustomize`, `manifest` and `chart`. With a `repository` or `module`,
    their paths are inside it; otherwise they are yours.

    >>> Component("mine", kustomize="config/default", image="my/operator:dev", needs=["ray.io/v1"])
    """

    name: str
    version: str = ""
    #: "org/repo" on GitHub, or in the mirror folder.
    repository: str = ""
    #: The Go module from which embedded builds `package`, and the repository's folder that holds it.
    module: str = ""
    module_folder: str = ""
    package: str = "."
    kustomize: str | Path = ""
    manifest: Manifest | Sequence[Manifest] = ()
    chart: str | Path = ""
    values: Mapping[str, Any] = field(default_factory=dict)
    #: For objects that name none.
    namespace: str = ""
    #: Replaces the manifests' own; without a tag it gets `version`.
    image: str = ""
    #: Upstream publishes no image, so one is made from the Go module.
    build_image: bool = False
    #: Run this program, in place of the image or a build.
    binary: Path | None = None
    #: "group/version" or "group/version/Kind" of each API that must be served first.
    needs: Sequence[str] = ()
    #: "group/Kind" of each kind that it acts on. Waits for them fail while it is down.
    manages: Sequence[str] = ()
    #: An object that its webhook checks. It is ready once a dry run of this has been answered.
    probe: Object | None = None
    #: Edits the rendered objects in place.
    adjust: Callable[[list[Object]], None] | None = None
    #: Gives the arguments with which it runs on embedded as a plain process; or, as text, why it cannot.
    #: Without a recipe it runs isolated, from its Deployment.
    local: Callable[[Local], Sequence[str]] | str = "it has no `local` recipe"
    #: Merges a test's `config` into the rendered objects. By default it goes into their only ConfigMap.
    set_config: Callable[[list[Object], Object], None] | None = None
    #: What the run and the test have asked for with `configure`.
    configuration: Configuration = field(default_factory=Configuration)
    #: Its recipe is only for machines on which it cannot be isolated.
    prefer_isolation: bool = False
    #: Entries of `resources` to drop from upstream's kustomization, such as one that needs the network.
    leave_out: Sequence[str] = ()

    def __post_init__(self) -> None:
        if sum(map(bool, (self.kustomize, self.manifest, self.chart))) != 1:
            raise SetupError(f"the component {self.name} needs exactly one of kustomize, manifest and chart")
        if self.leave_out and not (self.kustomize and (self.repository or self.module)):
            raise SetupError(
                f"the component {self.name} can leave out only parts of upstream's kustomization"
            )
        if (self.repository or self.module) and not self.version:
            raise SetupError(f"the component {self.name} needs a version, which is its upstream's tag")

    @property
    def tagged_image(self) -> str:
        untagged = self.image and self.version and ":" not in self.image.rpartition("/")[2]
        return f"{self.image}:{self.version}" if untagged else self.image

    def __str__(self) -> str:
        return f"{self.name} {self.binary or self.version}".strip()


@dataclass(frozen=True)
class Stack:
    """Components in the order in which they are installed, and what `ray_cluster` is put in."""

    name: str
    components: Sequence[Component] = ()
    wrapping: Wrapping = "nothing"
