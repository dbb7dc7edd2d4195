"""Shows `up` as it happens: live on a terminal, and as plain lines anywhere else."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from testbed.cli.options import say, table
from testbed.lifecycle.timeline import Span, Timeline, critical_path

_BAR_WIDTH = 40


@contextmanager
def _live(timeline: Timeline) -> Iterator[None]:
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

    def line(span: Span) -> Text:
        seconds = f"{(timeline.now() if span.end is None else span.end) - span.start:5.1f} s "
        mark = ("…", "cyan") if span.end is None else ("✗", "red") if span.failed else ("✓", "green")
        said = f"  {span.said}" if span.end is None else ""
        return Text.assemble(mark, (seconds, "dim"), span.name, (said, "dim"), no_wrap=True, overflow="ellipsis")

    def view() -> Group:
        return Group(*map(line, sorted(timeline.spans.copy().values(), key=lambda span: (span.end is None, span.end))))

    with Live(get_renderable=view, console=Console(stderr=True), refresh_per_second=4) as live:
        timeline.warn = lambda text: live.console.print(Text(f"note: {text}", "yellow"))
        yield


@contextmanager
def shown() -> Iterator[Timeline]:
    if sys.stderr.isatty() and not os.environ.get("CI"):
        with _live(timeline := Timeline()):
            yield timeline
    else:
        yield Timeline.in_lines(say)


def chart(spans: list[Span]) -> str:
    critical = critical_path(spans)
    scale = _BAR_WIDTH / max([1.0, *(span.end or span.start for span in spans)])
    rows = [["", "STEP", "START", "SECONDS", ""]]
    for span in spans:
        length = (span.end or span.start) - span.start
        bar = " " * round(span.start * scale) + ("#" if span in critical else "-") * max(1, round(length * scale))
        rows.append(["*" if span in critical else "", span.name, f"{span.start:.1f}", f"{length:.1f}", bar])
    return f"{table(rows)}\n* the critical path"
