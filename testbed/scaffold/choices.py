"""What init decided, what it doubts, and how it settles a doubt."""

from collections.abc import Callable
from dataclasses import dataclass, field

# Given a question and its answers, returns the index of one.
Ask = Callable[[str, list[str]], int]
MOST_OTHERS = 5


@dataclass
class Choices:
    ask: Ask | None = None
    chosen: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    def pick(self, question: str, answers: list[str]) -> int:
        """With nobody to ask it is the first, and the caller writes the others as comments."""
        if len(answers) > 1 and self.ask:
            return self.ask(question, answers[: MOST_OTHERS + 1])
        if len(answers) > 1:
            self.doubts.append(f"{question} Took {answers[0]}. The stack file has the others as comments.")
        return 0

    def left_out(self, what: str, names: list[str]) -> None:
        if names:
            more = f" and {len(names) - MOST_OTHERS} more" if names[MOST_OTHERS:] else ""
            self.doubts.append(f"Other {what}, left out: {', '.join(names[:MOST_OTHERS])}{more}.")
