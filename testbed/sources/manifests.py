"""Turns text into objects as `kubectl apply -f` does, and checks the fields that testbed itself looks into."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

from testbed.core import objects, repeats, yamlfile
from testbed.core.data import Data, dig
from testbed.core.errors import Refusal
from testbed.sources import cache

_SUFFIXES = (".yaml", ".yml", ".json")
# What `kubectl get -o yaml` writes of an object that was live somewhere else.
_LIVE = ("uid", "resourceVersion", "managedFields", "creationTimestamp", "generation", "selfLink")
_ANCHOR = re.compile(rb"(?m)(^|[:,\[{?-])[ \t]*(!\S*[ \t]+)?&[\w-]")
_NOUNS = {dict: "a map", list: "a list", str: "text", int: "a whole number"}
# A shape is a type, a list of one shape, or a map of shapes. Any field may be absent.
_METADATA = {"namespace": str, "labels": dict, "annotations": dict}
_CONTAINER = {"image": str, "env": [{"name": str, "valueFrom": dict}], "envFrom": [dict]}
_POD = {"containers": [_CONTAINER], "initContainers": [_CONTAINER], "volumes": [{"projected": {"sources": [dict]}}]}
_TEMPLATED = {"spec": {"replicas": int, "template": {"metadata": _METADATA, "spec": _POD}}}
_SHAPES: dict[str, Data] = {
    "Pod": {"spec": _POD},
    "CronJob": {"spec": {"jobTemplate": _TEMPLATED}},
    "ConfigMap": {"data": dict, "binaryData": dict},
    "Secret": {"data": dict, "stringData": dict},
    "CustomResourceDefinition": {"spec": {"group": str, "names": {"kind": str}, "versions": [dict]}},
}


def check_shape(value: Any, shape: Any, where: object, path: str = "") -> None:
    wanted: Any = shape if isinstance(shape, type) else type(shape)
    if type(value) is not wanted:
        found = _NOUNS.get(type(value), "empty" if value is None else "a number or a switch")
        advice = "Put it in quotes" if wanted is str and isinstance(value, int | float) else "Correct it"
        raise Refusal(f"{where}: {path.lstrip('.')} must be {_NOUNS[wanted]}, but is {found}. {advice}.")
    for index, inner in enumerate(value if isinstance(shape, list) else []):
        check_shape(inner, shape[0], where, f"{path}[{index}]")
    for key in shape if isinstance(shape, dict) else []:
        if value.get(key) is not None:
            check_shape(value[key], shape[key], where, f"{path}.{key}")


def _object(document: Data, where: object) -> Data:
    if dig(document, "kind") in ("Kustomization", "Component") and "kustomize" in str(document.get("apiVersion")):
        raise Refusal(f"{where} is a kustomization. List its folder under `kustomize`.")
    if dig(document, "metadata.generateName") and not dig(document, "metadata.name"):
        raise Refusal(f"{where}: an object has metadata.generateName, which cannot be applied. Give it metadata.name.")
    for field in ("apiVersion", "kind", "metadata.name"):
        if dig(document, field, "") == "":
            raise Refusal(f"{where}: an object has no {field}. Each needs apiVersion, kind and metadata.name.")
        check_shape(dig(document, field), str, where, field)
    own = {} if objects.is_custom(document) else _SHAPES.get(document["kind"])
    shape = (own or (_TEMPLATED if objects.is_workload(document) else {})) | {"metadata": _METADATA}
    metadata = {
        key: value for key, value in document["metadata"].items() if value not in (None, {}, "") and key not in _LIVE
    }
    item = document | {"metadata": metadata, objects.ORIGIN: str(where)}
    check_shape(item, shape, f"{where}: {item['kind']} {metadata['name']}")
    repeats.fold(item)
    return item


def objects_in(documents: list[Any], where: object) -> list[Data]:
    items = []
    for document in documents:
        kind = str(dig(document, "kind"))
        if kind == "List" or (kind.endswith("List") and "items" in document):
            check_shape(document, {"items": [dict]}, where)
            # The API server leaves the kind out of the items of, say, a PodList.
            implied = {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")}
            items += objects_in([implied | one if kind != "List" else one for one in dig(document, "items", [])], where)
        elif document != {}:
            items.append(_object(document, where))
    return items


def _chunk(text: bytes, where: object) -> list[Any]:
    def is_more(found: list[Any]) -> bool:
        return any(dig(one, "kind") != "CustomResourceDefinition" for one in found)

    if len(text) < 10_000 or b"CustomResourceDefinition" not in text:
        return yamlfile.documents(text, where)
    key = ["crd", hashlib.sha256(text.removeprefix(b"---").strip()).hexdigest()]
    return list(cache.memo(key, lambda: yamlfile.documents(text, where), is_more))


def parse(text: bytes, where: object) -> list[Any]:
    """CRDs take seconds to read and hold no secret, so they alone are cached, each by itself."""
    if b"CustomResourceDefinition" in text and not _ANCHOR.search(text):  # the limit on aliases is for a whole file
        with suppress(Refusal):  # the whole text gives the right line
            return [one for chunk in re.split(rb"(?m)^(?=---\s)", text) for one in _chunk(chunk, where)]
    return yamlfile.documents(text, where)


def read(path: Path) -> list[Data]:
    """The objects in a file, or in the files of a folder but not of its sub-folders."""
    files = [path]
    if path.is_dir():
        files = [file for file in sorted(path.iterdir()) if file.suffix.lower() in _SUFFIXES and not file.is_dir()]
    items = [item for file in files for item in objects_in(parse(yamlfile.read_bytes(file), file), file)]
    if not items:
        advice = "Check the path, and list each sub-folder by itself" if path.is_dir() else "Check the path"
        raise Refusal(f"{path} holds no Kubernetes objects. {advice}.")
    return items
