"""Why something is not there yet, and how long that may last."""

from testbed.core.errors import ApiError
from testbed.core.pods import Trouble

_WEBHOOK_SECONDS, _REFUSAL_SECONDS = 90, 8


class Pending(Exception):
    """Not yet, and why."""

    def __init__(self, reason: str, trouble: Trouble | None = None) -> None:
        self.trouble = trouble or Trouble(reason)


def is_late(error: ApiError) -> bool:
    """Whether the API server, or a webhook, is not listening yet."""
    return "failed calling webhook" in str(error) or error.code in (0, 429, 503, 504)


def refusal(error: ApiError) -> Trouble:
    """A webhook may also refuse an object because its cache does not hold the one that it refers to yet."""
    return Trouble(str(error), _WEBHOOK_SECONDS if is_late(error) else _REFUSAL_SECONDS)
