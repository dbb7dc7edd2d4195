"""Makes the paths among settings absolute, so that each starts where it was written."""

import os
import re
from pathlib import Path
from typing import Any

from testbed.config.addons import Addon, AddonImage, Command, Patch
from testbed.config.schema import Schema, listed
from testbed.core.data import Data, dig

_ADDRESS = re.compile(r"://|^\s*(git@|github\.com/)|\?(ref|version)=")


def _absolute(text: object, base: Path) -> object:
    if not isinstance(text, str) or not text.strip() or _ADDRESS.search(text):
        return text
    if "\0" in text:
        raise ValueError(f"{text!r} is not a path.")
    return str(base / os.path.expanduser(text.strip()))  # noqa: PTH111  # Path.expanduser raises on an unknown user


def _each(texts: object, base: Path) -> object:
    return [_absolute(text, base) for text in found] if isinstance(found := listed(texts), list) else texts


def _image(given: Any, base: Path) -> Any:
    if not isinstance(given, dict):
        return given
    spelt = {"context": ".", **AddonImage.spelt(given)}
    if isinstance(named := spelt.get("contexts"), dict):
        spelt["contexts"] = {name: _absolute(place, base) for name, place in named.items()}
    return spelt | {"context": _absolute(spelt["context"], base)}


def of_images(given: Data, base: Path) -> Data:
    return given | (
        {"images": [_image(one, base) for one in found]} if isinstance(found := given.get("images"), list) else {}
    )


def _listed_with(given: Data, key: str, model: type[Schema], field: str, default: Data, base: Path) -> Data:
    """The list at `key`, with one path made absolute in each of its entries."""
    if not isinstance(entries := given.get(key), list):
        return {}
    spelt = [default | model.spelt(one) if isinstance(one, dict) else one for one in entries]
    return {key: [one | {field: _absolute(one[field], base)} if dig(one, field) else one for one in spelt]}


def addon(given: Any, base: Path) -> Any:
    if not isinstance(given, dict):
        return given
    spelt = Addon.spelt(given)
    spelt |= {key: _each(spelt[key], base) for key in ("manifests", "kustomize", "valuesFiles") if key in spelt}
    spelt |= {key: _absolute(spelt[key], base) for key in ("chart", "proof") if key in spelt}
    spelt |= _listed_with(spelt, "patches", Patch, "path", {}, base)
    spelt |= _listed_with(spelt, "commands", Command, "dir", {"dir": "."}, base)
    spelt |= {"upgradeFrom": addon(spelt["upgradeFrom"], base)} if "upgradeFrom" in spelt else {}
    return of_images(spelt, base)


def of_addons(layer: Data, base: Path) -> Data:
    return layer | (
        {"addons": [addon(one, base) for one in found]} if isinstance(found := layer.get("addons"), list) else {}
    )


def of_settings(layer: Data, base: Path) -> Data:
    """All but the add-ons'. A source that is no folder is a git ref."""
    found: Data = {key: _absolute(layer[key], base) for key in ("kindConfig", "kubeconfig") if key in layer}
    for key in ("source", "upgradeFrom"):
        source = str(layer.get(key, "")).strip()
        place = base / os.path.expanduser(source)  # noqa: PTH111
        if source and (source.startswith((".", "/", "~")) or os.path.isdir(place)):  # noqa: PTH112
            found[key] = str(place.resolve())
    if (model := str(layer.get("model", "")).strip()).startswith((".", "/", "~")):
        found["model"] = os.path.normpath(str(_absolute(model, base)))
    return layer | found
