"""Follows Pulumi's events: which steps ran, when, and what they said."""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from testbed.core import secrets
from testbed.core.data import Data, dig
from testbed.core.errors import CANCELLED, NOTE

RECORDING = "record the objects"
# In a log, a wait speaks at most this often.
_QUIET_SECONDS = 15


@dataclass
class Span:
    name: str
    start: float
    end: float | None = None
    failed: bool = False
    said: str = ""


@dataclass
class Timeline:
    # Called when a span starts, speaks or ends.
    changed: Callable[[Span], None] = lambda _: None
    warn: Callable[[str], None] = lambda _: None
    spans: dict[str, Span] = field(default_factory=dict)
    errors: list[str] = field(default_factory=list)
    began: float = field(default_factory=time.monotonic)
    _open: Counter[str] = field(default_factory=Counter)

    @classmethod
    def in_lines(cls, say: Callable[[str], None]) -> "Timeline":
        """One that tells its course as a log would."""
        spoke: dict[str, float] = {}

        def changed(span: Span) -> None:
            now = timeline.now()
            if span.end is not None and span.name != RECORDING:
                word = "done" if not span.failed else "stopped" if span.said == CANCELLED else "failed"
                say(f"[{now:5.1f} s] {word:<7} {span.name} ({span.end - span.start:.1f} s)")
            elif span.said and now - spoke.get(span.name, span.start) > _QUIET_SECONDS:
                spoke[span.name] = now
                say(f"[{now:5.1f} s] ...     {span.name}: {span.said}")

        timeline = cls(changed, lambda text: say(f"note: {text}"))
        return timeline

    def now(self) -> float:
        return round(time.monotonic() - self.began, 2)

    def listen(self, event: Data) -> None:
        if message := event.get("diagnosticEvent"):
            self._hear(message)
        for kind in ("resourcePreEvent", "resOutputsEvent", "resOpFailedEvent"):
            step = dig(event, f"{kind}.metadata", {})
            if step.get("op") in ("create", "update", "create-replacement") and (name := _name(step["urn"])):
                if step["op"] == "update" and name in ("claim the name", "create the cluster"):
                    continue  # they find their work done
                span = self.spans.setdefault(name, Span(name, self.now()))
                self._open[name] += 1 if kind == "resourcePreEvent" else -1
                span.end = None if self._open[name] else self.now()
                span.failed |= kind == "resOpFailedEvent"
                self.changed(span)

    def _hear(self, message: Data) -> None:
        text, urn = secrets.redacted(message["message"].strip()), message.get("urn", "")
        if message["severity"] == "error":
            self.errors.append(f"{urn.rpartition('::')[2]}: {text}" if _name(urn) else text)
        elif message["severity"] == "warning" and text.startswith(NOTE):
            self.warn(text.removeprefix(NOTE))
        elif text.startswith("note: ") and message.get("ephemeral"):
            self.warn(text.removeprefix("note: "))
        elif text.startswith(("waiting", "copying", "starting", CANCELLED)) and (span := self.spans.get(_name(urn))):
            span.said = text
            self.changed(span)


def _name(urn: str) -> str:
    """A step's own name. The objects that Pulumi records share one span."""
    *_, types, name = ["", *urn.split("::", 3)]
    kind = types.rpartition("$")[2]
    if kind == "command:local:Command":
        return "" if name == "guard" or name.endswith(": prune") else name
    return RECORDING if kind.startswith("kubernetes:") else ""


def critical_path(spans: list[Span]) -> list[Span]:
    """From the last step backwards, the step that ended last before each one began."""
    path: list[Span] = []
    earlier = [span for span in spans if span.end is not None]
    while earlier:
        path.insert(0, max(earlier, key=lambda span: span.end or 0))
        earlier = [span for span in earlier if span is not path[0] and (span.end or 0) <= path[0].start]
    return path
