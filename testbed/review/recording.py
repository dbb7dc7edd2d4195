"""A reader that remembers what it read, as it was before the catalog patched it, and which files that took."""

import json
import os
import sys
from base64 import b64encode
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from testbed.catalog.model import Plan
from testbed.core import objects, yamlfile
from testbed.core.data import Data
from testbed.core.errors import Refusal
from testbed.sources import chart_files
from testbed.sources.mirror import Mirror
from testbed.sources.reader import Reader

# What Helm reads of any chart, whatever it renders.
_ALWAYS_READ = (
    "Chart.yaml",
    "Chart.lock",
    "values.yaml",
    "values.schema.json",
    ".helmignore",
    "charts",
    "requirements.yaml",
)
_RENDERED = ("templates", "crds")


def opened_files() -> list[str]:
    """A list that from now on gets each file that this process opens. That cannot be undone."""
    opened: list[str] = []

    def note(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and isinstance(arguments[0], str | Path):
            opened.append(os.path.normpath(arguments[0]))

    sys.addaudithook(note)
    return opened


def _overridden(defaults: Data, values: Data) -> Data:
    """The part of a chart's defaults that the values take the place of."""
    return {
        key: _overridden(default, values[key])
        if isinstance(default, dict) and isinstance(values[key], dict)
        else default
        for key, default in defaults.items()
        if key in values
    }


def _steers(folder: Path, file: Path) -> bool:
    top = file.relative_to(folder).parts[0]
    return top in _ALWAYS_READ or (top == "templates" and b'define "' in file.read_bytes())


def _included(
    chart: Path, files: list[Path], real: list[Data], render: Callable[[Path], tuple[Path, str, list[Data]]]
) -> list[Path]:
    """Which files the templates take in. Helm is asked, by rendering a copy in which each holds only a marker."""
    whole = chart_files.files(chart) if files else {}
    markers = {file: f"testbed-marker-{index}: 1" for index, file in enumerate(files) if f"/{file}" in whole}
    templates = (file for name, file in whole.items() if name.startswith("/templates/"))
    if not markers or not any(b".Files" in file.read_bytes() for file in templates):
        return []
    with TemporaryDirectory() as scratch:
        contents = {name[1:]: file.read_bytes() for name, file in whole.items()}
        for name, content in (contents | {str(file): text.encode() for file, text in markers.items()}).items():
            Path(scratch, name).parent.mkdir(parents=True, exist_ok=True)
            Path(scratch, name).write_bytes(content)
        try:
            marked = render(Path(scratch))[2]
        except Refusal:
            return list(markers)
    output = json.dumps(marked).replace('": 1', ": 1")
    seen = [file for file, text in markers.items() if text in output or b64encode(text.encode()).decode() in output]
    return seen or ([] if marked == real else list(markers))


def _frozen(items: list[Data], files: list[str]) -> list[tuple[str, str, str]]:
    pairs = zip(items, files, strict=True)
    return [(json.dumps(objects.body(item)), item[objects.ORIGIN], file) for item, file in pairs]


class Recorder(Reader):
    """It takes out of `opened` the files that were read in vain. Only the `changed` ones have to be judged exactly."""

    def __init__(self, kubernetes: str, opened: list[str], changed: set[Path]) -> None:
        super().__init__(Mirror(), kubernetes)
        self._opened, self._changed = opened, changed
        self._read: list[tuple[Data, str, str]] = []
        self._answers: dict[str, Any] = {}
        self._defaults: dict[str, Data] = {}

    def manifests(self, path: Path) -> list[Data]:
        return self._plain(super().manifests, path)

    def kustomize(self, folder: Path) -> list[Data]:
        return self._plain(super().kustomize, folder)

    def chart(
        self, folder: Path, release: str, namespace: str, values: Data, *custom_kinds: str
    ) -> tuple[Path, str, list[Data]]:
        def render(chart: Path) -> tuple[Path, str, list[Data]]:
            return Reader.chart(self, chart, release, namespace, values, *custom_kinds)

        folder = folder.resolve()
        if (call := repr([folder, release, namespace, values, custom_kinds, self.kubernetes])) not in self._answers:
            start = len(self._opened)
            chart, content, items = render(folder)
            defaults = yamlfile.document(file) if (file := folder / "values.yaml").is_file() else {}
            outside = [file for file in self._opened[start:] if folder not in Path(file).resolve().parents]
            own = sorted(file for file in self._changed if folder in file.parents and file.is_file())
            loose = [file.relative_to(folder) for file in own if not _steers(folder, file)]
            included = _included(chart, [file for file in loose if file.parts[0] not in _RENDERED], items, render)
            steering = [file for file in own if _steers(folder, file)]
            self._opened[start:] = [*outside, *(str(folder / file) for file in [*steering, *included])]
            files = [str(folder / item[objects.ORIGIN].partition("/")[2]) for item in items]
            self._answers[call] = chart, content, _frozen(items, files), _overridden(defaults, values)
        chart, content, frozen, self._defaults[release] = self._answers[call]
        return chart, content, self._thawed(frozen)

    def take(self, plan: Plan) -> tuple[list[tuple[str, str]], dict[str, Data]]:
        """The key and the first text of each object that the plan installs, and each release's overridden defaults."""
        installed = {(objects.key(item), item.get(objects.ORIGIN)) for part in plan.parts for item in part.manifest()}
        read = [(objects.key(item), item[objects.ORIGIN], text, file) for item, text, file in self._read]
        # A chart and an overlay may each hold an object. The one that is installed is its source.
        untraced = {key for key, _ in installed} - {key for key, origin, _, _ in read if (key, origin) in installed}
        found = [(key, text, file) for key, origin, text, file in read if (key, origin) in installed or key in untraced]
        self._opened += [file for _, _, file in found]
        defaults, self._defaults, self._read = self._defaults, {}, []
        return [(key, text) for key, text, _ in found], defaults

    def _plain(self, read: Callable[[Path], list[Data]], path: Path) -> list[Data]:
        """A file of objects has been of use only if one of them is installed."""
        if (call := repr([read.__name__, path])) not in self._answers:
            start, items = len(self._opened), read(path)
            files = [os.path.normpath(item[objects.ORIGIN]) for item in items]
            self._opened[start:] = set(self._opened[start:]) - set(files)
            self._answers[call] = _frozen(items, files)
        return self._thawed(self._answers[call])

    def _thawed(self, frozen: list[tuple[str, str, str]]) -> list[Data]:
        read = [(json.loads(text) | {objects.ORIGIN: origin}, text, file) for text, origin, file in frozen]
        self._read += read
        return [item for item, _, _ in read]
