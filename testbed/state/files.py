"""A record is a file of JSON that is there whole or not at all."""

import uuid
from pathlib import Path
from typing import TypeVar

import msgspec

Kind = TypeVar("Kind")


def read(path: Path, kind: type[Kind]) -> Kind | None:
    """One that cannot be read counts as absent."""
    try:
        return msgspec.json.decode(path.read_bytes(), type=kind)
    except (OSError, msgspec.DecodeError):
        return None


def write_text(path: Path, text: str) -> None:
    draft = path.with_suffix(f".{uuid.uuid4().hex}.draft")
    draft.write_text(text, encoding="utf-8")
    draft.replace(path)


def write(path: Path, record: object) -> None:
    write_text(path, msgspec.json.encode(record).decode())
