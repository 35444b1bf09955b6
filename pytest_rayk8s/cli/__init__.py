"""The `rayk8s` command."""

from __future__ import annotations

import argparse
import logging
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from ..errors import Rayk8sError
from ..model import GOALS
from ..options import OPTIONS

BAD_USAGE = 2
_STATUSES = "exit status: 0 ready, 1 error, 2 bad usage or input, 3 blocked, 4 still waiting or timed out"
_MATRIX_OPTIONS = ("provider", "stack", "k8s")
_UP_OPTIONS = (
    *_MATRIX_OPTIONS,
    "component",
    "image",
    "binary",
    "configure",
    "workers",
    "kind-config",
    "mirror",
)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    logger, handler = logging.getLogger("pytest_rayk8s.progress"), logging.StreamHandler()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        module, _, function = options.run.partition(":")
        status: int = getattr(import_module(f"{__name__}.{module}"), function)(options)
        sys.stdout.flush()
        return status
    except (Rayk8sError, ValueError) as error:
        print(f"rayk8s {options.command}: {error}", file=sys.stderr)
        return BAD_USAGE
    except MemoryError:
        print(f"rayk8s {options.command}: there is not enough memory for this input", file=sys.stderr)
        return BAD_USAGE
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    finally:
        logger.removeHandler(handler)


class _ShowVersion(argparse.Action):
    """argparse's own would have every command pay for looking the version up."""

    def __call__(self, parser: argparse.ArgumentParser, *ignored: Any, **named: Any) -> None:
        from importlib.metadata import version

        print(f"{parser.prog} {version('pytest-rayk8s')}")
        parser.exit()


def _add_options(command: argparse.ArgumentParser, names: Sequence[str]) -> None:
    for option in OPTIONS:
        if option.name in names:
            flags = (f"--{option.name}", f"--rayk8s-{option.name}")
            command.add_argument(
                *flags, dest=option.key, action="append", metavar=option.value, help=option.help
            )


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="rayk8s", description="Judge and run Ray stacks on Kubernetes.")
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, run: str, purpose: str, epilog: str | None = None) -> argparse.ArgumentParser:
        added = commands.add_parser(name, help=purpose, description=purpose, epilog=epilog)
        added.set_defaults(run=run)
        return added

    wait = command(
        "wait",
        "judging:wait",
        "wait for an object or a namespace, and fail at once with the cause",
        _STATUSES,
    )
    explain = command(
        "explain", "judging:explain", "judge a snapshot or a live namespace as it is", _STATUSES
    )
    replay = command("replay", "judging:replay", "run the wait on a recorded timeline", _STATUSES)
    for each in (wait, explain, replay):
        each.add_argument("target", nargs="?", metavar="Kind/name", help="by default, everything")
        each.add_argument("-n", "--namespace")
        each.add_argument("--json", action="store_true", help="print one JSON object")
    for each in (wait, explain):
        each.add_argument("--kubeconfig", required=each is wait, metavar="FILE")
        each.add_argument("--context")
    for each in (wait, replay):
        each.add_argument("--until", choices=GOALS, help="the goal (default: ready)")
        each.add_argument("--idle-period", type=float, metavar="S", help="how long the goal must hold")
    wait.add_argument("--timeout", type=float, default=600, metavar="S")
    wait.add_argument("--blocked-after", type=float, default=30, metavar="S")
    explain.add_argument(
        "-f", "--file", metavar="SNAPSHOT", help="kubectl's YAML or JSON, a folder, or - for standard input"
    )
    explain.add_argument(
        "--at", metavar="TIME", help="the moment of the snapshot (default: the newest time in it)"
    )
    replay.add_argument(
        "-f", "--file", required=True, metavar="TIMELINE", help="timeline.jsonl, or - for standard input"
    )

    up = command("up", "platforms:up", "start a platform and keep it, for --rayk8s-reuse and kubectl")
    matrix = command(
        "matrix", "platforms:matrix", "print the valid combinations as JSON, for a workflow's fromJSON"
    )
    _add_options(up, _UP_OPTIONS)
    _add_options(matrix, _MATRIX_OPTIONS)
    command("ls", "platforms:ls", "list the platforms that were made here").add_argument(
        "--json", action="store_true"
    )
    down = command("down", "platforms:down", "remove platforms that no run is using")
    down.add_argument("names", nargs="*", metavar="NAME", help="by default, the only one")
    down.add_argument("--stale", action="store_true", help="those left by runs that were killed")
    down.add_argument("--all", action="store_true", help="kept ones too")
    down.add_argument(
        "--kubeconfig", metavar="FILE", help="with --stale: clear this cluster of what killed runs have left"
    )
    down.add_argument("--context", metavar="NAME", help="of that kubeconfig")
    command("doctor", "doctor:doctor", "check this machine, and say how to fix what is wrong")
    cache = command("cache", "cache:cache", "show where the cache is, and its size")
    cache.add_argument("--clear", action="store_true", help="empty it; the next run fetches and builds again")
    return parser
