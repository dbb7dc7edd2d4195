"""The errors that a user sees. Each message names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches

CANCELLED = "Cancelled, because another step failed or the environment is being removed."
# What the program's own messages start with, among Pulumi's.
NOTE, REFUSED, FAILED = "testbed: ", "testbed refuses this: ", "testbed failed: "


class Failure(Exception):
    """Something went wrong while working."""

    status = 1


class Refusal(Failure):
    """The input was refused, and nothing was created."""

    status = 2


class TooOld(Refusal):
    """The stack needs a newer Kubernetes than the settings give it."""


class ApiError(Failure):
    """The API server refused a request."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code  # 0 if the server did not answer


class Missing(Refusal):
    """Things that the mirror lacks. They are gathered, so that one message names them all."""

    def __init__(self, things: Iterable[str]) -> None:
        self.things = sorted(set(things))
        listing = "".join(f"\n  {thing}" for thing in self.things)
        super().__init__(
            f"TESTBED_MIRROR is set, so nothing is downloaded, and these are missing:{listing}\n"
            "Run `testbed mirror DIR STACK` where there is a network, or unset TESTBED_MIRROR."
        )


def tail(output: str, lines: int = 20) -> str:
    """The end of what a program said, for a message."""
    return "\n".join(f"  {line[:400]}" for line in output.strip().splitlines()[-lines:])


def suggestion(word: object, choices: Iterable[str]) -> str:
    known = list(choices)
    nearest = get_close_matches(str(word), known, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(known) or 'nothing'}."
