"""A stack's settings: defaults, what it extends, its file, Pulumi's config, TESTBED_<SETTING>, and last --set."""

import os
import re
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic.alias_generators import to_snake

from testbed.config import paths
from testbed.config.addons import Addon, AddonImage
from testbed.config.schema import known
from testbed.config.settings import Settings
from testbed.core import yamlfile
from testbed.core.data import Data, dig, digest, merged, nested, walk
from testbed.core.errors import Refusal, suggestion
from testbed.core.home import PROJECT

_PULUMI_KEYS = ["config", "encryptionsalt", "encryptedkey", "secretsprovider", "environment"]
_STRUCTURED = ("addons", "values", "versions", "images", "topology")
_TYPED = re.compile(r"""\[.*\]|\{(?!\{).*\}|".*"|'.*'|true|false|null|-?[0-9]+(\.[0-9]+)?""", re.I | re.S)
# Among overrides, the single keys of add-ons, by their names.
_ADDON_KEYS = "addonKeys"
LOCKED = "[secret]"


def files(folder: Path | None = None) -> dict[str, Path]:
    """The shipped stacks, and over them the user's own."""
    if folder and not folder.is_dir():
        raise Refusal(f"The stacks folder {folder} does not exist. Give a folder of Pulumi.<stack>.yaml files.")
    found = [path for place in (PROJECT / "stacks", folder) if place for path in sorted(place.glob("Pulumi.*.y*ml"))]
    return {path.stem.removeprefix("Pulumi."): path for path in found if not holds_only_a_salt(path)}


def of_project() -> Path | None:
    """The folder `stacks` of the project that we are in."""
    for folder in (Path.cwd(), *Path.cwd().parents):
        if (folder / "testbed/config/stacks.py").exists():  # a clone of testbed, whose stacks are the shipped ones
            break
        found = folder.glob("stacks/Pulumi.*.y*ml")
        if any(re.search(rb"(?im)^\s+[\"']?testbed:", yamlfile.read_bytes(file)) for file in found):
            return folder / "stacks"
        if (folder / ".git").exists():
            break
    return None


def holds_only_a_salt(path: Path) -> bool:
    """Plain pulumi writes such a file for any stack that has none."""
    lines = yamlfile.read_bytes(path).splitlines() if path.stat().st_size < 200 else []
    return len(lines) == 1 and lines[0].startswith(b"encryptionsalt:")


def _layer(given: Data, where: object, base: Path) -> Data:
    try:
        return paths.of_settings(Settings.spelt(given), base)
    except ValueError as error:
        raise Refusal(f"{where}: {error}") from None


def _opened(value: Any, secrets: dict[str, str]) -> Any:
    """Pulumi's encrypted values, where they are known. Only `up` needs them."""
    if cipher := _cipher(value):
        return secrets.get(digest(cipher), LOCKED)
    if isinstance(value, dict):
        return {key: _opened(inner, secrets) for key, inner in value.items()}
    return [_opened(inner, secrets) for inner in value] if isinstance(value, list) else value


def _cipher(value: object) -> str | None:
    return (
        str(value["secure"])
        if isinstance(value, dict) and list(value) == ["secure"] and isinstance(value["secure"], str)
        else None
    )


def from_file(path: Path) -> Data:
    """The settings that a stack file gives, without their namespace."""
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
    return given


def _assignment(path: str, text: str, where: str) -> Data:
    """Only what has a structure is read as YAML, so that a path, a colour or a sentence stays as typed."""
    first, *inner = path.split(".")
    key = next(iter(_layer({first: "" if inner else text}, where, Path.cwd())))
    is_whole = len(inner) < (2 if key in ("addons", "values") else 1)
    value = yamlfile.setting(text, where) if key in _STRUCTURED and (is_whole or _TYPED.fullmatch(text)) else text
    if key == "addons" and inner:
        if not isinstance(keys := nested(".".join(inner[1:]), value) if inner[1:] else value, dict):
            raise Refusal(f"{where}: name one of its keys, as in addons.{inner[0]}.namespace=NAME.")
        return {_ADDON_KEYS: {inner[0]: Addon.spelt(keys)}}
    return _layer(nested(path, value), where, Path.cwd())


def _amended(inherited: Data, own: Data) -> Data:
    """An heir's settings, with the add-ons and images that it inherits. One that it names again is merged."""
    result = dict(own)
    for key, model in (("addons", Addon), ("images", AddonImage)):
        old, new = inherited.get(key), own.get(key)
        if new and isinstance(old, list) and isinstance(new, list) and all(isinstance(one, dict) for one in old + new):
            named = {str(one.get("name")).strip(): one for one in map(model.spelt, old)}
            added = []
            for one in map(model.spelt, new):
                if (name := str(one.get("name")).strip()) in named:
                    named[name] = merged(named[name], _amended(named[name], one))
                else:
                    added.append(one)
            result[key] = [*named.values(), *added]
    return result


def from_variables() -> list[tuple[str, Data]]:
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


def _drop(holder: Data, key: str, *inner: str) -> bool:
    """Drops a value, and the maps that this leaves empty. It cannot reach into anything but a map."""
    if inner and not (isinstance(inside := holder.get(key, {}), dict) and _drop(inside, *inner)):
        return False
    if not (inner and holder.get(key)):
        holder.pop(key, None)
    return True


def overrides(recorded: Data, assignments: Sequence[str]) -> Data:
    result = deepcopy(recorded)
    for assignment in assignments:
        path, equals, text = (piece.strip() for piece in assignment.partition("="))
        if not equals:
            raise Refusal(f"--set {assignment}: give KEY=VALUE, or KEY= to drop an earlier --set.")
        if text:
            try:
                result = merged(result, _assignment(path, text, f"--set {path}"))
            except ValueError as error:
                raise Refusal(f"--set {path}: {error}") from None
            continue
        first, *inner = path.split(".")
        try:
            if (key := known(first, Settings.names(), "setting")) == "addons" and inner:
                key, inner[1:2] = _ADDON_KEYS, [known(one, Addon.names(), "setting") for one in inner[1:2]]
            if not _drop(result, key, *inner):
                raise ValueError(f"what it leads through is no map. Drop that whole, as in --set {first}=")
        except ValueError as error:
            raise Refusal(f"--set {path}: {error}") from None
    return result


@dataclass(frozen=True)
class Stack:
    """Settings under a name: those of the stack file `base`, and what overrides them."""

    name: str
    base: str
    # The folder of the user's own stack files.
    stacks: str | None = None
    overrides: Data = field(default_factory=dict)
    # What only the program has: the file that Pulumi read with its settings, and decrypted values by their digest.
    config: tuple[Path, Data] | None = None
    secrets: dict[str, str] = field(default_factory=dict)

    @classmethod
    def fresh(cls, stack: str, assignments: Sequence[str] = (), stacks: Path | None = None) -> "Stack":
        """A stack as its file describes it, whatever is up under its name."""
        if stack not in (available := files(stacks)):
            raise Refusal(f"There is no stack named {stack!r}. {suggestion(stack, available)}")
        return cls(stack, stack, str(stacks.resolve()) if stacks else None, overrides({}, assignments))

    @cached_property
    def _available(self) -> dict[str, Path]:
        return files(Path(self.stacks) if self.stacks else None)

    @property
    def file(self) -> Path | None:
        return self._available.get(self.base)

    def _lineage(self, file: Path, given: Data, heirs: list[Path]) -> list[tuple[Path, Data]]:
        """A file's settings, after those of the stacks that it extends."""
        layer = _layer(given, file, file.parent)
        if not (name := str(layer.pop("extends", "")).strip()):
            return [(file, layer)]
        # A stack may extend the shipped one whose name it takes, and a shipped one extends only its own kind.
        parent = self._available.get(name)
        if parent == file or file in files().values():
            parent = files().get(name, parent)
        if not parent:
            raise Refusal(f"{file}: extends: there is no stack named {name!r}. {suggestion(name, self._available)}")
        if parent in (chain := [*heirs, file]):
            cycle = " > ".join(path.stem.removeprefix("Pulumi.") for path in [*chain, parent])
            raise Refusal(f"{file}: these stacks extend each other: {cycle}. Remove one `extends`.")
        return [*self._lineage(parent, from_file(parent), chain), (file, layer | {"extends": name})]

    @cached_property
    def _files(self) -> list[tuple[Path, Data]]:
        own = [(self.file, from_file(self.file))] if self.file else []
        return [one for file, given in [*own, *filter(None, [self.config])] for one in self._lineage(file, given, [])]

    @property
    def ciphers(self) -> dict[str, str]:
        """The encrypted values in its files, by their digest."""
        return {digest(cipher): cipher for _, layer in self._files for one in walk(layer) if (cipher := _cipher(one))}

    @cached_property
    def _layers(self) -> list[tuple[str, Data]]:
        beside = self._files[-1][0].parent if self._files else Path.cwd()
        written = [(str(file), _opened(layer, self.secrets), file.parent) for file, layer in self._files]
        typed = [(where, layer, beside) for where, layer in [*from_variables(), ("--set", self.overrides)]]
        for where in (where for where, layer, _ in typed if "extends" in layer):
            raise Refusal(f"{where}: `extends` belongs in a stack file. Name the other stack instead.")
        layers: list[tuple[str, Data]] = []
        for where, layer, base in [*written, *typed]:
            own = {key: one for key, one in layer.items() if one != LOCKED and key != "extends"}
            try:
                below, keys = merged(*(earlier for _, earlier in layers)), own.pop(_ADDON_KEYS, {})
                own = _amended(below, own) if "extends" in layer else own
                names = [str(dig(one, "name")).strip() for one in (below | own).get("addons") or []] if keys else []
                for name in (name for name in keys if name not in names):
                    raise ValueError(f"there is no add-on {name!r}. {suggestion(name, names)}")
                own |= (
                    _amended(below | own, {"addons": [{"name": name, **keys[name]} for name in keys]}) if keys else {}
                )
                layers.append((where, paths.of_addons(own, base)))
            except ValueError as error:
                raise Refusal(f"{where}: addons: {error}") from None
        return layers

    @property
    def given(self) -> Data:
        return merged(*(layer for _, layer in self._layers))

    @cached_property
    def settings(self) -> Settings:
        origins = {key: where for where, layer in self._layers for key in layer}
        return Settings.checked(self.given, lambda key: origins.get(key, self.name))
