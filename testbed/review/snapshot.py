"""All that a set of stacks would make, as JSON.

`diff` runs this module from both revisions, so its input and output must stay readable across releases.
"""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from testbed.catalog import builds
from testbed.catalog.planner import Planner
from testbed.config import stacks
from testbed.config.stacks import Stack
from testbed.core import objects, secrets
from testbed.core.data import Data, digest
from testbed.core.errors import Failure
from testbed.core.images import Build
from testbed.review import addons, written
from testbed.review.planning import each, select
from testbed.review.recording import Recorder, opened_files
from testbed.sources import build_inputs
from testbed.steps.commands import RunCommand
from testbed.steps.forward import Forward
from testbed.steps.proof import Prove


def _hidden(value: object) -> str:
    return f"(hidden {digest(value)[:4]})"


class _Snapshots:
    """Stacks share nearly all their things, so each is written once and named by its number."""

    def __init__(self, changed: set[Path], root: Path) -> None:
        self.secrets: set[str] = set()
        self._root = root
        self.numbers: dict[str, int] = {}
        self.opened, self._changed = opened_files(), changed
        self._readers: dict[str, Recorder] = {}
        self._images: dict[str, Data] = {}

    def of(self, stack: Stack) -> Data:
        kubernetes = stack.settings.kubernetes
        reader = self._readers.setdefault(kubernetes, Recorder(kubernetes, self.opened, self._changed))
        (planner := Planner(stack.settings, reader)).is_upgraded = True  # the source under review is the newer one
        plan = planner.whole()
        read, defaults = reader.take(plan)
        items = [item for part in plan.parts for item in part.manifest()]
        sourced = [json.loads(text) for key, text in read if key.startswith("/Secret/")]
        held = secrets.held_by([*items, *sourced]) | addons.secrets_of(stack.settings.addons)
        self.secrets |= held
        masker = secrets.Masker(held, _hidden)
        things: Data = {
            "Cluster": masker.data(plan.cluster.described) | {"engine": stack.settings.engine},
            "Outputs": {key: value for key, value in plan.outputs.items() if key not in ("images", "namespace")}
            | addons.variables(plan.variables, masker, _hidden),
        }
        sources: Data = {
            f"Helm release {release}": {"values": masker.data(values, are_values=True)}
            for release, values in defaults.items()
        }
        for addon in stack.settings.addons:
            things |= addons.described(addon, masker, _hidden, self._root)
            if addon.commands:
                sources[f"Commands of {addon.name}"] = {"files": self._digests(addons.command_inputs(addon))}
        if earlier := stack.settings.upgrade_from:
            things[f"upgradeFrom of {stack.settings.workload}"] = masker.data({"source": earlier})
        for build in plan.builds:
            image = self._image(build)
            settings = addons.relative({key: one for key, one in image.items() if key != "files"}, self._root)
            tags = [
                tag for addon in stack.settings.addons for one in builds.with_ko(addon).images for tag in one.aliases
            ]
            settings |= {"tags": [tag for tag in build.aliases if tag in tags]}
            things[f"Image {build.name}"], sources[f"Image {build.name}"] = {}, image | masker.data(settings)
        for part in plan.parts:
            if part.chart:
                things[f"Helm release {part.chart.release}"] = {
                    "values": masker.data(part.chart.values, are_values=True),
                    # Helm neither upgrades nor deletes these, so a move to or from templates/ matters.
                    "crds/": sorted(
                        one["metadata"]["name"] for one in filter(part.chart.is_in_crds, part.chart.rendered)
                    ),
                }
            # These are shown as the objects and the settings that they come from.
            tasks = [task for task in [*part.before, *part.ready] if not isinstance(task, Prove | RunCommand | Forward)]
            if steps := [task.encoded() for task in tasks]:
                things[f"Steps of {part.name}"] = masker.data(steps)
        named = set(objects.images(items))
        things |= {f"Preloaded {image}": {} for image in plan.images if image not in named}
        planned = [(objects.key(item), json.dumps(masker.item(objects.body(item)))) for item in items]
        originals = [
            (key, text if "/CustomResourceDefinition/" in key else json.dumps(masker.item(json.loads(text))))
            for key, text in read
        ]
        return {"things": self._numbered(things, planned), "sources": self._numbered(sources, originals)}

    def _image(self, build: Build) -> Data:
        if (key := repr(build)) not in self._images:
            described = {name: value for name, value in asdict(build).items() if name not in ("irrelevant", "aliases")}
            self._images[key] = described | {"files": self._digests(build_inputs.inputs(build))}
        return self._images[key]

    def _digests(self, files: dict[Path, object]) -> dict[str, str]:
        self.opened += map(str, files)
        return {str(path): digest(content) for path, content in files.items()}

    def _numbered(self, things: Data, texts: list[tuple[str, str]]) -> dict[str, int]:
        found: dict[str, int] = {}
        for key, text in [*((name, json.dumps(thing)) for name, thing in things.items()), *texts]:
            number = self.numbers.setdefault(text, len(self.numbers))
            while found.setdefault(key, number) != number:  # two hooks of a chart may have one name
                key += "'"
        return found


def _taken(order: Data) -> Data:
    changed, root = [Path(path) for path in order["changed"]], Path(order.get("root", "/"))
    snapshots = _Snapshots(set(changed), root)
    folder = Path(order["stacks"]) if order["stacks"] else None
    known = stacks.files(folder) if not folder or folder.is_dir() else {}
    names = [name for name in order["names"] if name in known]
    chosen = select(names, order["assignments"], folder) if names or (known and not order["names"]) else []
    views = []
    notes = list[str]()
    for stack, taken in each(chosen, lambda one: (one, snapshots.of(one)), bool(order["names"]), notes.append):
        views.append({"stack": stack.name, "set": [], **taken})
        for own in order["variants"].get(stack.name, []):
            try:
                view = snapshots.of(Stack.fresh(stack.name, [*own, *order["assignments"]], folder))
            except Failure as error:
                view = {"error": secrets.redacted(str(error))}
            views.append({"stack": stack.name, "set": own, **view})
    program = [file for module in [*sys.modules.values()] if (file := vars(module).get("__file__"))]
    used = {place for file in {*snapshots.opened, *program} for place in (file, os.path.realpath(file))}
    return {
        "views": views,
        "notes": notes,
        "values": [*map(json.loads, snapshots.numbers)],
        "used": sorted(used.intersection(order["changed"])),
        # Last, since to read a file here is not to use it.
        "written": written.read(changed, root, snapshots.secrets, _hidden),
    }


def main() -> None:
    try:
        print(json.dumps(_taken(json.load(sys.stdin))))
    except Failure as error:
        print(json.dumps({"error": secrets.redacted(str(error))}))
