"""Credentials come from the environment, go straight into the cluster, and are struck from all that is written."""

import base64
import os
from collections.abc import Iterable
from urllib.parse import quote

from testbed.errors import Refusal

VARIABLES = ["HF_TOKEN"]


def value(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def require(variable: str) -> str:
    if not value(variable):
        raise Refusal(f"This stack needs {variable}, which is not set or is blank. Export it, and try again.")
    return value(variable)


def encoded(secret: str) -> str:
    return base64.b64encode(secret.encode()).decode()


def redacted(text: str, more: Iterable[str] = ()) -> str:
    for secret in sorted(filter(None, {*map(value, VARIABLES), *more}), key=len, reverse=True):
        for form in (encoded(secret), encoded(secret + "\n"), quote(secret), secret):
            text = text.replace(form, "[secret]")
    return text
