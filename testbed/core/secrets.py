"""Credentials go straight into the cluster, and are struck from all that is written."""

import base64
import binascii
import json
import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from decimal import Decimal
from typing import Any
from urllib.parse import quote

from testbed.core import labels, objects
from testbed.core.data import Data, walk
from testbed.core.errors import Refusal

STRUCK = "[secret]"
# Striking out shorter values, such as `true`, would ruin the logs.
SHORTEST = 6
# Shorter text is found inside any certificate, by chance.
_SHORTEST_PIECE = 4
_SECRET_WORDS = r"(?:token|secret|passw(?:or)?d|passphrase|credentials?|api_?key|access_?key|private_?key)"
_SECRET_NAME = re.compile(
    rf"(.*_)?([a-z]*{_SECRET_WORDS}|key|pass|pat|auth)(_(?!file|path|name|dir|url|sock).*)?", re.I
)
_SECRET_KEY = re.compile(rf"{_SECRET_WORDS}$", re.I)
_IN_URL = re.compile(r"(?<=://)[^\s/\"']+(?=@)")
_NAMING = ("apiVersion", "kind", "name", "namespace", "image")
# It holds a copy of the whole object.
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
_ASSIGNED = re.compile(r"\b([A-Z][A-Z0-9_]*)=([^\s\"',\]\\]+)")

# What this process has learnt to be secret: Pulumi's secret config values, and what Secrets hold.
_known: set[str] = set()


def value(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def require(variable: str) -> str:
    if not value(variable):
        raise Refusal(f"This stack needs {variable}, which is not set or is blank. Export it, and try again.")
    return value(variable)


def encoded(secret: str) -> str:
    return base64.b64encode(secret.encode()).decode()


def is_secret_name(variable: str) -> bool:
    return bool(_SECRET_NAME.fullmatch(variable))


def held_by(items: Iterable[Data]) -> set[str]:
    """The values of the Secrets among some objects, as they stand and decoded."""
    found = set()
    for item in (item for item in items if objects.is_a(item, "", "Secret")):
        for section in ("data", "stringData"):
            found |= set(map(str, item[section].values())) if isinstance(item.get(section), dict) else set()
        for text in item["data"].values() if isinstance(item.get("data"), dict) else ():
            with suppress(binascii.Error, ValueError):
                found.add(base64.b64decode(str(text)).decode(errors="replace").strip())
    return found - {""}


def _is_secret_variable(entry: object) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("value"), str) and is_secret_name(str(entry.get("name")))


def _is_secret_setting(key: object, value: object) -> bool:
    return bool(_SECRET_KEY.search(str(key))) and isinstance(value, str | int) and not isinstance(value, bool)


def named_in(data: object) -> set[str]:
    """The values whose names mark them as secret: variables, settings, and passwords in URLs."""
    found = set[str]()
    for one in walk(data):
        if isinstance(one, str):
            found |= {credentials.partition(":")[2] for credentials in _IN_URL.findall(one)}
        elif _is_secret_variable(one):
            found.add(one["value"])
        elif isinstance(one, dict):
            found |= {str(inner) for key, inner in one.items() if _is_secret_setting(key, inner)}
    return found - {""}


def within_reach(items: list[Data]) -> set[str]:
    """What pods could print: the Secrets' values, and those of variables whose names mark them as secret."""
    variables = [one for one in walk([item for item in items if not objects.is_crd(item)]) if _is_secret_variable(one)]
    return held_by(item for item in items if not labels.is_revision(item)) | {one["value"] for one in variables}


def learn(values: Iterable[str]) -> None:
    _known.update(filter(None, values))


def known() -> list[str]:
    return sorted(_known)


def is_in(data: object) -> bool:
    """Whether the data holds something that is known to be secret, and so must not be stored as it is."""
    text = json.dumps(data, default=str) if _known else ""
    forms = (json.dumps(form) for secret in _known for form in (secret, encoded(secret)))
    return any((form[1:-1] if len(form) >= SHORTEST + 2 else form) in text for form in forms)


def _forms(secret: str) -> set[str]:
    """A program prints a secret of several lines one line at a time."""
    lines = {line.strip() for line in secret.splitlines()}
    spelt = {encoded(secret), encoded(secret + "\n"), quote(secret), quote(secret, safe=""), json.dumps(secret)[1:-1]}
    return {form for form in {secret, *lines, *spelt} if len(form) >= SHORTEST} if len(secret) >= SHORTEST else set()


def _ambient() -> set[str]:
    urls = [
        f"://{text}" if name.lower().endswith("_proxy") and "://" not in text else text
        for name, text in os.environ.items()
    ]
    return {value(name) for name in os.environ if is_secret_name(name)} | named_in(urls)


def _is_plain_secret(assignment: re.Match[str]) -> bool:
    return is_secret_name(assignment[1]) and assignment[1] != "KEY" and not assignment[2].startswith(("[", "("))


class Masker:
    """The one way in which secrets are struck. Data is masked before it is serialised, which folds and escapes."""

    def __init__(self, more: Iterable[str] = (), mark: Callable[[object], str] = lambda _: STRUCK) -> None:
        self._secrets, self._mark = {*_known, *more}, mark
        self._forms = sorted(
            {form for one in self._secrets | _ambient() for form in _forms(one)}, key=len, reverse=True
        )

    def text(self, text: str) -> str:
        for form in (form for form in self._forms if form in text):
            text = text.replace(form, self._mark(form))
        if "=" in text:
            text = _ASSIGNED.sub(
                lambda one: f"{one[1]}={self._mark(one[2])}" if _is_plain_secret(one) else one[0], text
            )
        return _IN_URL.sub(lambda one: self._mark(one[0]), text) if "@" in text else text

    def _is_piece(self, value: object) -> bool:
        """Whether a chart has put it into a Secret, whole or as a part of a text."""
        text = str(value).strip()
        as_helm_writes = isinstance(value, int) and format(Decimal(value).normalize(), "e").replace("e+", "e+0")
        is_inside = len(text) >= _SHORTEST_PIECE and any(text in secret for secret in self._secrets)
        return is_inside or bool({text, as_helm_writes} & self._secrets - {""})

    def data(self, data: Any, are_values: bool = False) -> Any:
        """An object keeps what names it. A chart's values also lose the pieces that its Secrets are made of."""
        if isinstance(data, list):
            return [self.data(inner, are_values) for inner in data]
        if not isinstance(data, dict):
            is_piece = are_values and data is not None and self._is_piece(data)
            return self._mark(data) if is_piece else self.text(data) if isinstance(data, str) else data
        if _is_secret_variable(data):
            return data | {"value": self._mark(data["value"])}
        return {
            key: inner
            if key in _NAMING and isinstance(inner, str) and not are_values
            else self._mark(inner)
            if key == _LAST_APPLIED or (inner != "" and _is_secret_setting(key, inner))
            else self.data(inner, are_values)
            for key, inner in data.items()
        }

    def item(self, item: Data) -> Data:
        if objects.is_crd(item):
            return item
        hidden = {
            section: {key: self._mark(one) for key, one in held.items()} if isinstance(held, dict) else self._mark(held)
            for section in ("data", "stringData")
            if objects.is_a(item, "", "Secret") and (held := item.get(section))
        }
        return dict(self.data(item)) | hidden


def redacted(text: str) -> str:
    return Masker().text(text)
