"""What the daemon is sent, as JSON, to start an isolated operator."""

from __future__ import annotations

from dataclasses import dataclass, field

from ....fields import Object


@dataclass(frozen=True)
class PodRequest:
    name: str
    deployment: Object
    program: str
    #: They may still hold `$(NAME)`.
    arguments: list[str]
    #: Of the Deployment's service account.
    token: str = field(repr=False)
    #: The API server's URL.
    server: str
    #: The simulator's.
    proxy_port: int
    bubblewrap: str
