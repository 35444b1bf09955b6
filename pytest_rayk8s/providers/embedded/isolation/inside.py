"""The first process in an operator's namespaces: `python inside.py CHANNEL LAUNCH_FILE`.

A socket belongs to the network in which it was made, whoever holds it later. So this hands new sockets to
the daemon, which then listens and connects in the operator's network. It may use only the standard library.
"""

import json
import os
import signal
import socket
import sys

NEW_SOCKET, START, TERMINATE = b"s", b"g", b"t"


def become_operator(launch_file: str) -> None:
    with open(launch_file, "rb") as file:  # noqa: PTH123 - importing pathlib would slow every start
        launch = json.load(file)
    # Python ignores it, and the operator would inherit that.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    try:
        os.execve(launch["command"][0], launch["command"], launch["env"])
    except OSError as error:
        sys.exit(f"{launch['command'][0]} cannot be started: {error.strerror}")


def main(channel: socket.socket, launch_file: str) -> None:
    while request := channel.recv(1):
        if request == NEW_SOCKET:
            with socket.socket() as new:
                socket.send_fds(channel, [NEW_SOCKET], [new.fileno()])
        elif request == TERMINATE:
            os.kill(1, signal.SIGTERM)
        elif request == START and os.fork():
            # The operator is process 1, as in a pod. When it ends, the kernel ends all the others.
            channel.close()
            become_operator(launch_file)


if __name__ == "__main__":
    main(socket.socket(fileno=int(sys.argv[1])), sys.argv[2])
