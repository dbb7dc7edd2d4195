"""The stack of testbed's own program: Pulumi's config, among the layers that the command knows."""

import json
import os
from dataclasses import replace
from pathlib import Path

import psutil
import pulumi
from pulumi.runtime import config as runtime

from testbed.clients.pulumi import SALT
from testbed.config import stacks
from testbed.config.stacks import Stack
from testbed.core import secrets
from testbed.core.data import Data, walk
from testbed.core.errors import Refusal
from testbed.state import instance


def _config_file() -> Path:
    """The file that Pulumi read, which it does not tell a program. Paths in it start at its folder."""
    for process in (one for one in psutil.Process().parents() if one.name() == "pulumi"):
        words = [word for argument in process.cmdline() for word in argument.split("=", 1)]
        if "--config-file" in words:
            return Path(process.cwd(), words[words.index("--config-file") + 1])
        break
    return Path.cwd() / "stacks" / f"Pulumi.{pulumi.get_stack()}.yaml"


def _settings(file: Path) -> Data:
    """Pulumi hands over a structure as JSON, in which 1.30 has become 1.3. So a file that agrees counts."""
    written = stacks.from_file(file) if file.is_file() and not stacks.holds_only_a_salt(file) else {}
    given, text = {}, file.read_text(errors="replace") if file.is_file() else ""
    for key in (key for key in runtime.get_config_env() | runtime.CONFIG.get() if key.startswith("testbed:")):
        name, is_secret = key.removeprefix("testbed:"), runtime.is_config_secret(key)
        value = pulumi.Config("testbed").require(name)
        given[name] = (
            json.loads(value) if value.startswith(("{", '["', "[{", "[]")) and _is_json(value) else value or None
        )
        if is_secret:
            secrets.learn(one for one in walk(given[name]) if isinstance(one, str) and one not in text)
        elif name in written and _loosely(written[name]) == _loosely(given[name]):
            given[name] = written[name]
    return given


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _loosely(value: object) -> object:
    if isinstance(value, dict):
        return {key: _loosely(inner) for key, inner in value.items() if inner not in (None, "")}
    if isinstance(value, list):
        return list(map(_loosely, value))
    try:
        return float(str(value))
    except ValueError:
        return str(value).lower()


def stack() -> Stack:
    if ordered := os.environ.get(instance.VARIABLE):
        opened = pulumi.Config(instance.CONFIG).get_object("secrets") or {}
        secrets.learn(opened.values())
        return Stack(**json.loads(ordered), secrets=opened)
    name, file = pulumi.get_stack(), _config_file()
    given, shipped = _settings(file), stacks.files().get(name)
    is_default_file = file.parent == Path.cwd() / "stacks"
    try:
        found = instance.find(name)
    except Refusal:
        if not given:
            raise
        found = Stack(name, name, os.environ.get("TESTBED_STACKS"))
    if not is_default_file or found.file == shipped:
        found = replace(found, base="", config=(file, given))  # Pulumi's config takes the stack file's place
    else:  # Pulumi did not read the user's own file, so what was set through it goes on top
        unchanged = stacks.from_file(shipped) if shipped and SALT in shipped.read_text() else {}  # else Pulumi wrote it
        own = {key: value for key, value in given.items() if unchanged.get(key) != value}
        found = replace(found, config=(found.file or file, own))
    if found.ciphers:
        raise Refusal(f"{name} has secret values that Pulumi did not read. Use `testbed up`, or give --config-file.")
    return found
