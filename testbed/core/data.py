"""Small operations on JSON-like data."""

import hashlib
import json
import re
from collections.abc import Callable, Iterator
from typing import Any

Data = dict[str, Any]


def digest(*values: object, default: Callable[[Any], object] = str) -> str:
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=default).encode()).hexdigest()[:16]


def to_json(data: object) -> str:
    """For a reader of YAML, as Helm and a server-side apply are. It cannot read an emoji's escaped surrogates."""
    pair = r"\\\\|(\\ud[89ab]..\\ud[c-f]..)"
    return re.sub(pair, lambda found: json.loads(f'"{found[1]}"') if found[1] else found[0], json.dumps(data))


def dig(data: Any, path: str, default: Any = None) -> Any:
    """The value at a dotted path."""
    for key in path.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return default if data is None else data


def nested(path: str, value: object) -> Data:
    """`a.b` and 1 give {a: {b: 1}}."""
    key, dot, rest = path.partition(".")
    return {key: nested(rest, value) if dot else value}


def merged(*layers: Data) -> Data:
    """Later layers win. Mappings merge and all else is replaced, as in Helm."""
    result: Data = {}
    for layer in layers:
        for key, value in layer.items():
            both = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if both else value
    return result


def walk(data: Any) -> Iterator[Any]:
    """The value and everything inside it."""
    yield data
    for inner in data.values() if isinstance(data, dict) else data if isinstance(data, list) else ():
        yield from walk(inner)


def with_texts(data: Any, change: Callable[[str], str]) -> Any:
    """A copy in which each text, a key's too, has been changed."""
    if isinstance(data, dict):
        return {change(key): with_texts(value, change) for key, value in data.items()}
    if isinstance(data, list):
        return [with_texts(value, change) for value in data]
    return change(data) if isinstance(data, str) else data


def with_variables(data: Any, variables: dict[str, str]) -> Any:
    """Puts in the named `${NAME}` values, and leaves all others alone."""

    def change(text: str) -> str:
        return re.sub(r"\$\{(\w+)(?::?[-=][^{}]*)?\}", lambda found: variables.get(found[1], found[0]), text)

    return with_texts(data, change) if variables else data
