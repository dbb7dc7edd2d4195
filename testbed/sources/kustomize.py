"""Renders a kustomization as `kubectl kustomize` does, with its remote resources taken from the mirror.

It is rendered from a copy of the files that it seems to name. If that works, those are all its inputs, and the result
can be cached under their digest. If not, kustomize reads the original each time.
"""

import json
import os
import re
import shutil
from contextlib import suppress
from pathlib import Path

from testbed.clients import shell
from testbed.core import objects, scratch, secrets, yamlfile
from testbed.core.data import Data, dig, merged, to_json, walk
from testbed.core.errors import Failure, Refusal
from testbed.core.objects import ORIGIN, body, is_crd, title
from testbed.sources import cache, manifests, releases
from testbed.sources.mirror import Mirror

_NAMES = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_GIT = re.compile(
    r"(?:git::)?(?:https://)?(?P<repository>[\w-]+\.[\w.-]+/(?:[\w./-]+?(?=\.git\b|//)|[\w.-]+/[\w.-]+))(?:\.git)?"
    r"(?:/+(?P<folder>[^?]*))?(?:\?(?:(?:.*&)?(?:ref|version)=(?P<ref>[\w./+-]+))?.*)?"
)
_NAMES_A_REPOSITORY = re.compile(r"[?&](ref|version)=|^(git::|github\.com/)|^https://[^?]*(//|\.git\b)")
_OTHER_REMOTE = re.compile(r"(git::)?(ssh|file)://|[\w-]+@[\w.-]+[:/]")
_RESOURCES, _PLUGINS = ("resources", "components", "bases"), ("generators", "transformers", "validators")
_ORIGINS = "originAnnotations"
_NUMBER = "testbed/number"


def remote(address: str, mirror: Mirror) -> Path | None:
    """Where the mirror keeps the file or the folder that an address names."""
    is_on_github = re.fullmatch(r"https://github\.com/.*", address) and not re.search(r"\.(ya?ml|json)$", address)
    if (git := _GIT.fullmatch(address)) and (is_on_github or _NAMES_A_REPOSITORY.search(address)):
        return mirror.repository(git["repository"], git["ref"] or "HEAD") / (git["folder"] or "")
    return mirror.file(address) if re.match(r"https?://", address) else None


class _Inputs:
    """Each kustomization's content, and every file that one names."""

    def __init__(self, folder: Path, mirror: Mirror) -> None:
        self.folder, self._mirror = folder, mirror
        self.found: dict[Path, Data | None] = {}
        self.has_mirrored = self.has_other_remotes = False
        self._gather(folder)

    def _local(self, resource: str, file: Path) -> str:
        if "\n" in resource or "\0" in resource:  # an inline plugin
            return resource
        if os.path.isdir(place := file.parent / resource):  # noqa: PTH112  # kustomize goes on from a link's target
            return resource if Path(resource).is_absolute() else os.path.relpath(place.resolve(), file.parent)
        if not os.path.lexists(place) and (mirrored := remote(resource, self._mirror)):
            self.has_mirrored = True
            return os.path.relpath(mirrored, file.parent)
        if _OTHER_REMOTE.match(resource):
            self.has_other_remotes = True
            if self._mirror.offline:
                raise Refusal(f"{file}: TESTBED_MIRROR cannot hold {resource}. Give its https:// address.")
        return resource

    def _gather(self, folder: Path) -> None:
        file = next((folder / name for name in _NAMES if os.path.isfile(folder / name)), None)  # noqa: PTH113
        if not file or file in self.found:
            return
        content = self.found[file] = yamlfile.document(file)
        manifests.check_shape(content, {key: [str] for key in (*_RESOURCES, *_PLUGINS, "buildMetadata")}, file)
        for key in (key for key in ("helmCharts", "helmChartInflationGenerator") if content.get(key)):
            raise Refusal(f"{file}: {key} needs a plugin that is off. Give the chart to an add-on's `chart` instead.")
        lists = [key for key in (*_RESOURCES, *_PLUGINS) if content.get(key)]
        content.update({key: [self._local(resource, file) for resource in content[key]] for key in lists})
        plugins = [_plugin(folder, text) for key in _PLUGINS for text in content.get(key) or []]
        for text in {value for value in walk([content, plugins]) if isinstance(value, str) and "\0" not in value}:
            for name in {text, text.partition("=")[2]}:  # generators say `key=path`
                if os.path.isfile(path := Path(os.path.normpath(folder / name))):  # noqa: PTH113  # it may be too long
                    self.found.setdefault(path, None)
        for resource in (resource for key in lists for resource in content[key] if "\0" not in resource):
            self._gather(Path(os.path.normpath(folder / resource)))

    def copy_to(self, root: str) -> bool:
        """Returns whether the objects get their origins only for our sake."""
        is_ours = False
        for path, content in self.found.items():
            copy = Path(root, *path.parts[1:])
            copy.parent.mkdir(parents=True, exist_ok=True)
            if content is None:
                shutil.copyfile(path, copy)
                continue
            if content and path.parent == self.folder and _ORIGINS not in dig(content, "buildMetadata", []):
                content, is_ours = content | {"buildMetadata": [*dig(content, "buildMetadata", []), _ORIGINS]}, True
            copy.write_text(json.dumps(content, ensure_ascii=False), "utf-8")
        return is_ours


def _plugin(folder: Path, text: str) -> object:
    """Its configuration may name more files."""
    with suppress(Refusal, ValueError):
        return yamlfile.documents(text if "\n" in text else yamlfile.read_bytes(folder / text), text)
    return None


def _build(folder: Path, root: str = "", drop_origins: bool = False) -> list[Data]:
    releases.ensure("kubectl")
    try:
        output = shell.run("kubectl", "kustomize", "--load-restrictor=LoadRestrictionsNone", f"{root}{folder}")
    except Failure as error:
        advice = "Plugins are off: list its output under `manifests` instead. " if "plugin" in str(error) else ""
        raise Refusal(f"Cannot render {folder}. {advice}{str(error).replace(root, '')}") from None
    items = []
    for document in manifests.parse(output.encode(), folder):
        annotations, origin = dig(document, "metadata.annotations"), None
        if drop_origins and isinstance(annotations, dict):
            origin = annotations.pop("config.kubernetes.io/origin", None)
        place = re.search(r"^(?:path|configuredIn): (.+)", origin or "", re.MULTILINE)
        where = os.path.normpath(folder / (place[1] if place else ""))
        items += [item | {ORIGIN: os.path.relpath(where, folder)} for item in manifests.objects_in([document], where)]
    return items


def _from_a_copy(inputs: _Inputs) -> list[Data]:
    with scratch.folder() as root:
        return _build(inputs.folder, root, inputs.copy_to(root))


def render(folder: Path, mirror: Mirror) -> list[Data]:
    inputs = _Inputs(folder := folder.resolve(), mirror)
    if not inputs.found:
        raise Refusal(f"{folder} has no kustomization.yaml. List plain files under `manifests` instead.")
    try:
        digests = {os.path.relpath(path, folder): cache.file_digest(path) for path in inputs.found}
        items = cache.memo(
            ["kustomize", digests],
            lambda: _from_a_copy(inputs),
            lambda items: inputs.has_other_remotes or secrets.held_by(items),
        )
    except OSError as error:
        raise Refusal(f"Cannot read {error.filename}: {error.strerror}. Check the path.") from None
    except Refusal:
        if inputs.has_mirrored and mirror.offline:
            raise
        items = _build(folder)
    return [item | {ORIGIN: os.path.normpath(folder / item[ORIGIN])} for item in items]


def patched(items: list[Data], patches: list[Data]) -> list[Data | None]:
    """An annotation tells which object is which, since a patch may rename or delete one."""
    numbered = [merged(body(one), {"metadata": {"annotations": {_NUMBER: str(at)}}}) for at, one in enumerate(items)]

    def build() -> list[Data]:
        with scratch.folder() as root:
            Path(root, "all.json").write_text(to_json({"apiVersion": "v1", "kind": "List", "items": numbered}), "utf-8")
            Path(root, _NAMES[0]).write_text(to_json({"resources": ["all.json"], "patches": patches}), "utf-8")
            try:
                return _build(Path(root))
            except Refusal as error:
                raise Refusal(f"A patch cannot be applied. {str(error).partition(root + '. ')[2]}") from None

    def is_private(result: list[Data]) -> object:
        return secrets.held_by(result) or secrets.named_in([one for one in result if not is_crd(one)])

    numbers = {objects.key(one): at for at, one in enumerate(items)}
    found: list[Data | None] = [None] * len(items)
    for item in cache.memo(["patches", numbered, patches], build, is_private):
        if (at := dig(item, "metadata.annotations", {}).pop(_NUMBER, numbers.get(objects.key(item)))) is None:
            raise Refusal(f"A patch renames {title(item)} and replaces all its annotations. Do only one of these.")
        item["metadata"] = {key: value for key, value in item["metadata"].items() if value != {}}
        found[int(at)] = body(item)
    return found
