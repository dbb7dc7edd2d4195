"""Lends one result to other processes. It is made when the first one asks, and undone when the lender closes."""

import json
import socket
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, suppress

from testbed.core.data import Data
from testbed.core.errors import Failure


class Lender:
    def __init__(self, make: Callable[[], AbstractContextManager[Data]]) -> None:
        self._server, self._is_closed = socket.create_server(("127.0.0.1", 0)), False
        self.address = list(self._server.getsockname())
        self._is_lent = threading.Event()
        self._thread = threading.Thread(target=self._serve, args=(make,), daemon=True)
        self._thread.start()

    def _serve(self, make: Callable[[], AbstractContextManager[Data]]) -> None:
        answer: Data = {}
        with self._server, ExitStack() as lent:
            while (asker := self._server.accept()[0]) and not self._is_closed:
                try:
                    answer = answer or {"result": lent.enter_context(make())}
                    self._is_lent.set()
                except Exception as error:
                    answer = {"error": str(error)}
                with asker, suppress(OSError):
                    asker.sendall(json.dumps(answer).encode())
            asker.close()

    def close(self) -> None:
        """It does not wait for what is still being made, whose own watchdog cleans up when this process ends."""
        self._is_closed = True
        with suppress(OSError):
            socket.create_connection((self.address[0], self.address[1])).close()
        self._thread.join(None if self._is_lent.is_set() else 1)


def ask(address: list[object]) -> Data:
    with socket.create_connection((str(address[0]), int(str(address[1])))) as lender:
        answer = json.loads(lender.makefile().read() or '{"error": "The environment could not be made."}')
    if "error" in answer:
        raise Failure(answer["error"])
    return dict(answer["result"])
