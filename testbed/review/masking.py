"""Finds the Secrets in patches and kustomizations, where the masker would see only text."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from testbed.core import yamlfile
from testbed.core.data import dig
from testbed.core.errors import Refusal

Hide = Callable[[object], str]
# An operation does not say which object or which variable it is for.
_MAY_BE_SECRET = re.compile(r"^/(data|stringData)(/|$)|/env/[^/]+/value$|(token|secret|pass\w*|key)$", re.I)


def _patch(patch: Any, hide: Hide) -> Any:
    if isinstance(patch, str):
        with suppress(Refusal):
            found = yamlfile.documents(patch, "a patch")
            if all(isinstance(one, dict | list) for one in found):
                return _patch(found[0] if len(found) == 1 else found, hide)
        return hide(patch) if "\n" in patch or ":" in patch else patch
    if isinstance(patch, list):
        return [_patch(one, hide) for one in patch]
    if not isinstance(patch, dict):
        return patch
    if "op" in patch and "value" in patch and _MAY_BE_SECRET.search(str(patch.get("path"))):
        return patch | {"value": hide(patch["value"])}
    if "literals" in patch:  # a generator that is written in place
        return _generator(patch, True, hide)
    # With a target, a patch's own kind is ignored.
    return patch | {key: values(patch[key], hide) for key in ("data", "stringData") if key in patch}


def values(data: Any, hide: Hide) -> Any:
    """Only the keys and the switches are left."""
    if isinstance(data, dict):
        return {key: values(inner, hide) for key, inner in data.items()}
    return data if data is None or isinstance(data, bool) else hide(data)


def patches(data: Any, hide: Hide) -> Any:
    """A kustomization, a list of JSON operations or an earlier release. A patch that is text becomes data."""
    if not isinstance(data, dict):
        return _patch(data, hide)
    found = dict(data)
    for key in ("patches", "patchesJson6902", "patchesStrategicMerge", "transformers", "generators"):
        if isinstance(data.get(key), list):
            found[key] = [
                one | {"patch": _patch(one["patch"], hide)} if dig(one, "patch") else _patch(one, hide)
                for one in data[key]
            ]
    for key in ("configMapGenerator", "secretGenerator", "helmCharts"):
        if isinstance(data.get(key), list):
            found[key] = [_generator(one, key == "secretGenerator", hide) for one in data[key]]
    return found


def _generator(given: Any, is_secret: bool, hide: Hide) -> Any:
    """Literals become a map, whose keys the masker can judge."""
    if dig(given, "valuesInline"):
        return given | {"valuesInline": values(given["valuesInline"], hide)}
    if not (literals := dig(given, "literals")):
        return given
    if not (isinstance(literals, list) and all("=" in str(one) for one in literals)):
        return given | {"literals": hide(literals)}
    pairs = dict(str(one).split("=", 1) for one in literals)
    return given | {"literals": values(pairs, hide) if is_secret else pairs}
