"""Turns signals and the time limit into one exception, and then shields the cleanup from them."""

import signal
from collections.abc import Iterator
from contextlib import contextmanager

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGALRM)


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        self.timed_out = number == signal.SIGALRM
        self.status = 124 if self.timed_out else 128 + number
        super().__init__(
            "Stopped: `timeout` has passed." if self.timed_out else f"Stopped by {signal.Signals(number).name}."
        )


def shield() -> None:
    """A handler that does nothing. SIG_IGN would be inherited by the programs that the cleanup runs."""
    for number in _SIGNALS:
        signal.signal(number, lambda *_: None)


def _interrupt(number: int, _: object) -> None:
    shield()
    raise Interrupted(number)


@contextmanager
def interruptible(timeout: int | None = None) -> Iterator[None]:
    # Under nohup, SIGHUP stays ignored.
    wanted = [one for one in _SIGNALS if one != signal.SIGHUP or signal.getsignal(one) != signal.SIG_IGN]
    before = {number: signal.signal(number, _interrupt) for number in wanted}
    signal.alarm(timeout or 0)
    try:
        yield
    finally:
        signal.alarm(0)
        for number, handler in before.items():
            signal.signal(number, handler)
