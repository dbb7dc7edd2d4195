"""Writes a stack file in which each choice is one line, so that a comment can take its place."""

import json
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from testbed.core import yamlfile

STACKS = Path("stacks")


@dataclass
class Line:
    """A key with its value, or with no key an item of a list."""

    key: str
    value: object = None
    under: list["Line"] = field(default_factory=list)
    # Why it is only a comment.
    unless: str = ""


def _flow(value: object) -> str:
    if isinstance(value, dict):
        return f"{{{', '.join(f'{_flow(key)}: {_flow(one)}' for key, one in value.items())}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(_flow, value))}]"
    text = os.path.relpath(value, STACKS) if isinstance(value, Path) else value
    is_plain = (
        isinstance(text, str) and re.fullmatch(r"[\w./][\w./-]*", text) and yamlfile.dump([text]) == f"- {text}\n"
    )
    return str(text) if is_plain else json.dumps(text, ensure_ascii=False)


def _texts(line: Line) -> Iterator[str]:
    inner = [text for one in line.under for text in _texts(one)]
    head = f"{line.key}:" if line.key else "-"
    if line.unless:
        yield f"# {head} {_flow(line.value)}  # {' '.join(line.unless.split())}"
    elif not line.under:
        yield f"{head} {_flow(line.value)}"
    elif not line.key:
        yield from (f"- {inner[0]}", *(f"  {text}" for text in inner[1:]))
    else:
        is_empty = all(one.unless for one in line.under)
        yield from (f"# {head}" if is_empty else head, *(f"  {text}" for text in inner))


def text(name: str, settings: list[Line]) -> str:
    head = [f"# testbed up {name}", "# Paths start at this folder."]
    return "\n".join([*head, *_texts(Line("config", under=settings)), ""])
