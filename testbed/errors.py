"""The errors that a user sees. Each message names the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches

CANCELLED = "Cancelled, because another step failed or the environment is being removed."


class Failure(Exception):
    """Something went wrong while working."""

    status = 1


class Refusal(Failure):
    """The input was refused, and nothing was created."""

    status = 2


class Missing(Refusal):
    """Things that the mirror lacks. They are gathered, so that one message names them all."""

    def __init__(self, things: Iterable[str]) -> None:
        self.things = sorted(set(things))
        listing = "".join(f"\n  {thing}" for thing in self.things)
        super().__init__(
            f"TESTBED_MIRROR is set, so nothing is downloaded, and these are missing:{listing}\n"
            "Run `testbed mirror DIR STACK` where there is a network, or unset TESTBED_MIRROR."
        )


def suggestion(word: object, choices: Iterable[str]) -> str:
    known = list(choices)
    nearest = get_close_matches(str(word), known, n=1)
    return f"Did you mean {nearest[0]!r}?" if nearest else f"Choose from: {', '.join(known) or 'nothing'}."
