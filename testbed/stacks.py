"""Finds a stack's settings: defaults, then its file, then TESTBED_<SETTING>, then --set."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from difflib import get_close_matches
from pathlib import Path

from pydantic.alias_generators import to_snake

from testbed import yamlfile
from testbed.data import Data, merged, nested
from testbed.errors import Refusal, suggestion
from testbed.home import PROJECT, Environment
from testbed.schema import known
from testbed.settings import Settings

_PULUMI_KEYS = ["config", "encryptionsalt", "encryptedkey", "secretsprovider", "environment"]
_STRUCTURED = ("addons", "values", "versions")


def files(folder: Path | None = None) -> dict[str, Path]:
    """The shipped stacks, and over them the user's own."""
    if folder and not folder.is_dir():
        raise Refusal(f"The stacks folder {folder} does not exist. Give a folder of Pulumi.<stack>.yaml files.")
    paths = [path for place in (PROJECT / "stacks", folder) if place for path in sorted(place.glob("Pulumi.*.y*ml"))]
    return {path.stem.removeprefix("Pulumi."): path for path in paths if not _only_a_salt(path)}


def _only_a_salt(path: Path) -> bool:
    """Plain pulumi writes such a file for any stack that has none."""
    lines = yamlfile.read_bytes(path).splitlines() if path.stat().st_size < 200 else []
    return len(lines) == 1 and lines[0].startswith(b"encryptionsalt:")


def _layer(given: Data, where: object, base: Path) -> Data:
    try:
        layer = Settings.spelt(given)
    except ValueError as error:
        raise Refusal(f"{where}: {error}") from None
    source = str(layer.get("source", "")).strip()
    place = base / os.path.expanduser(source)  # noqa: PTH111  # Path.expanduser raises on an unknown user
    if source and (source.startswith((".", "/", "~")) or place.is_dir()):
        layer["source"] = str(place.resolve())
    return layer


def _from_file(path: Path) -> Data:
    try:
        sections = {known(key, _PULUMI_KEYS, "section"): value for key, value in yamlfile.mapping(path).items()}
    except ValueError as error:
        raise Refusal(f"{path}: {error} Settings go under `config:`, as in `testbed:workers: 2`.") from None
    if not sections:
        raise Refusal(f"{path} is empty. Give it a `config:` section, with lines such as `testbed:workers: 2`.")
    config = sections.get("config") or {}
    if not isinstance(config, dict):
        raise Refusal(f"{path}: `config:` must hold lines such as `testbed:workers: 2`.")
    given: Data = {}
    for key, value in config.items():
        namespace, _, name = key.rpartition(":")
        if namespace.strip().lower() not in ("", "testbed", "pulumi"):
            raise Refusal(f"{path}: unknown setting {key!r}. Did you mean 'testbed:{name}'?")
        if name in given:
            raise Refusal(f"{path}: the setting {name!r} is given twice. Keep one.")
        if namespace != "pulumi":
            given[name] = value
    return _layer(given, path, path.parent)


def _assignment(path: str, text: str, where: str) -> Data:
    """Only settings with a structure are read as YAML, so that a path or a model's name stays as typed."""
    key = next(iter(_layer({path.split(".")[0]: "" if "." in path else text}, where, Path.cwd())))
    value = yamlfile.setting(text, where) if key in _STRUCTURED else text
    return _layer(nested(path, value), where, Path.cwd())


def _from_variables() -> list[tuple[str, Data]]:
    keys = {to_snake(key).upper(): key for key in Settings.names()}
    layers = []
    for variable, text in sorted(os.environ.items()):
        name = variable.removeprefix("TESTBED_")
        if name == variable or not text.strip():
            continue
        if name in keys:
            layers.append((variable, _assignment(keys[name], text, variable)))
        elif near := get_close_matches(name.upper(), keys, n=1, cutoff=0.85):
            raise Refusal(f"{variable} is not a setting. Did you mean TESTBED_{near[0]}?")
    return layers


def _overrides(recorded: Data, assignments: Sequence[str]) -> Data:
    result = dict(recorded)
    for assignment in assignments:
        path, equals, text = (piece.strip() for piece in assignment.partition("="))
        if not equals:
            raise Refusal(f"--set {assignment}: give KEY=VALUE, or KEY= to drop an earlier --set.")
        if text:
            result = merged(result, _assignment(path, text, f"--set {path}"))
            continue
        first, *inner = path.split(".")
        try:
            *parents, last = [known(first, Settings.names(), "setting"), *inner]
        except ValueError as error:
            raise Refusal(f"--set {path}: {error}") from None
        holder = result
        for parent in parents:
            holder = holder.get(parent, {})
        holder.pop(last, None)
    return result


@dataclass(frozen=True)
class Instance:
    """A stack file and its overrides, under a name. While it is up, this is recorded in its environment."""

    name: str
    base: str
    stacks: str | None = None
    overrides: Data = field(default_factory=dict)

    @classmethod
    def fresh(cls, stack: str, assignments: Sequence[str] = (), stacks: Path | None = None) -> "Instance":
        """A stack as its file describes it, whatever is up under its name."""
        if stack not in (available := files(stacks)):
            raise Refusal(f"There is no stack named {stack!r}. {suggestion(stack, available)}")
        return cls(stack, stack, str(stacks.resolve()) if stacks else None, _overrides({}, assignments))

    @classmethod
    def find(
        cls, stack: str, name: str | None = None, assignments: Sequence[str] = (), stacks: Path | None = None
    ) -> "Instance":
        stack, name = stack.strip(), (stack if name is None else name).strip()
        live = Environment.named(name).read("instance")
        origin = Environment.named(stack).read("instance") or live
        folder = stacks or os.environ.get("TESTBED_STACKS") or origin.get("stacks")
        available = files(Path(folder) if folder else None)
        base = stack if stack in available else origin.get("base", stack)
        if base not in available or (stack != base and not Environment.named(stack).read("instance")):
            raise Refusal(f"There is no stack or live instance named {stack!r}. {suggestion(stack, available)}")
        if name != base and name in available:
            raise Refusal(f"--name {name} is the name of another stack. Choose a name of your own.")
        if live and live["base"] != base:
            raise Refusal(f"{name} is a live instance of {live['base']}. Take it down, or choose another name.")
        overrides = _overrides((live or (origin if stack != base else {})).get("overrides", {}), assignments)
        return cls(live.get("name", name), base, str(Path(folder).resolve()) if folder else None, overrides)

    @property
    def environment(self) -> Environment:
        return Environment.named(self.name)

    @property
    def file(self) -> Path:
        return files(Path(self.stacks) if self.stacks else None)[self.base]

    def _layers(self) -> list[tuple[str, Data]]:
        return [(str(self.file), _from_file(self.file)), *_from_variables(), ("--set", self.overrides)]

    def given(self) -> Data:
        return merged(*(layer for _, layer in self._layers()))

    def settings(self) -> Settings:
        origins = {key: where for where, layer in self._layers() for key in layer}
        return Settings.checked(self.given(), lambda key: origins.get(key, self.name))

    def record(self) -> None:
        self.environment.write("instance", asdict(self))
