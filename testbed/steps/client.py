"""Has the step server run a step in this process's place: with its input, its output and its variables."""

import marshal
import os
import socket
import sys

from testbed.core.errors import CANCELLED

# The variables that say which part a step works on, and in which folder its server listens.
ORDER, FOLDER = "STEP_ORDER", "STEP_FOLDER"
# Both ends name it from that folder, because a socket's whole path must be short.
SOCKET = "steps.socket"
SUCCESS = b"0"


def ask() -> int:
    """Returns the step's status. If this process is killed, the step ends too."""
    with socket.socket(socket.AF_UNIX) as server:
        try:
            os.chdir(os.environ.pop(FOLDER))
            server.connect(SOCKET)
            socket.send_fds(server, [b"."], [0, 1, 2])
            server.sendall(marshal.dumps(dict(os.environ)))
            return int(server.recv(1) != SUCCESS)
        except OSError:  # the program has ended, or the environment is being removed
            print(CANCELLED, file=sys.stderr)
            return 1
