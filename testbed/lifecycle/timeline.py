"""Follows Pulumi's events: which steps ran, when, and what they said."""

import re
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from testbed.data import Data, dig
from testbed.errors import CANCELLED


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

    def now(self) -> float:
        return round(time.monotonic() - self.began, 2)

    def listen(self, event: Data) -> None:
        if message := event.get("diagnosticEvent"):
            self._hear(message)
        for kind in ("resourcePreEvent", "resOutputsEvent", "resOpFailedEvent"):
            step = dig(event, f"{kind}.metadata", {})
            if step.get("op") in ("create", "update", "create-replacement") and (name := _name(step["urn"])):
                span = self.spans.setdefault(name, Span(name, self.now()))
                self._open[name] += 1 if kind == "resourcePreEvent" else -1
                span.end = None if self._open[name] else self.now()
                span.failed |= kind == "resOpFailedEvent"
                self.changed(span)

    def _hear(self, message: Data) -> None:
        text, urn = message["message"].strip(), message.get("urn", "")
        if message["severity"] == "error":
            self.errors.append(f"{urn.rpartition('::')[2]}: {text}" if _name(urn) else text)
        elif message["severity"] == "warning" and text.startswith("testbed: "):
            self.warn(text.removeprefix("testbed: "))
        elif text.startswith(("waiting", "copying", "starting", CANCELLED)) and (span := self.spans.get(_name(urn))):
            span.said = text
            self.changed(span)


def _name(urn: str) -> str:
    """A step's own name. All the objects of a part share one span."""
    *_, types, name = ["", *urn.split("::", 3)]
    *parents, kind = types.split("$")
    if kind in ("command:local:Command", "kubernetes:helm.sh/v3:Release"):
        return "" if name == "guard" else name
    if not (kind.startswith("kubernetes:") and parents):
        return ""
    part = "-".join(re.findall("[A-Z0-9][^A-Z]*", parents[-1].rpartition(":")[2]))
    return f"{part.lower()}: apply objects"


def critical_path(spans: list[Span]) -> list[Span]:
    """From the last step backwards, the step that ended last before each one began."""
    path: list[Span] = []
    earlier = [span for span in spans if span.end is not None]
    while earlier:
        path.insert(0, max(earlier, key=lambda span: span.end or 0))
        earlier = [span for span in earlier if span is not path[0] and (span.end or 0) <= path[0].start]
    return path
