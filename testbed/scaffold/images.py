"""Which images are the project's own, and how each is built."""

import json
import os
import re
from dataclasses import dataclass, replace
from pathlib import Path

from testbed.catalog.builds import ko_name
from testbed.core import objects
from testbed.core.built_images import is_reference, repository
from testbed.core.data import Data, dig
from testbed.core.images import split_image
from testbed.scaffold import dockerfiles
from testbed.scaffold.checkout import UNKNOWN, Checkout, is_aside, words
from testbed.scaffold.choices import MOST_OTHERS, Choices
from testbed.scaffold.claims import Build, Install, Source, Trust
from testbed.scaffold.stack_text import Line

MAIN = {"controller", "manager", "operator", "app", "server"}
_FLOATING = {"latest", "main", "master", "dev", "devel", "nightly", "local", "test"}
_MENTION = re.compile(r"(?<![\w./-])[\w.-]+(?:/[\w.-]+)+:\w[\w.-]*")


def _name(image: str) -> str:
    return image if image.startswith("ko://") else split_image(image)[0]


def _last(image: str) -> str:
    return _name(image).rpartition("/")[2]


@dataclass
class Images:
    checkout: Checkout
    builds: list[Build]
    uses_ko: bool
    choices: Choices

    def own(self, install: Install) -> dict[str, list[Build]]:
        """Each image's likely builds, the best first. One with none is ko's."""
        run = objects.images(install.items)
        # An operator's settings name the images that it starts.
        mentioned = _MENTION.findall(json.dumps([item for item in install.items if not objects.is_crd(item)]))
        names = list(map(_name, run + sorted(set(mentioned))))
        found = {name: said for name in names if (said := self._said(name))}
        # The folder may be named unlike the project.
        found = found or {name: said for name in map(_name, run) if (said := self._said(name, is_loose=True))}
        taken = {said[0].dockerfile for said in found.values()}
        free = [path for path in self.checkout.dockerfiles if not is_aside(path)] or self.checkout.dockerfiles
        project = words(self.checkout.name)

        def particular(name: str) -> set[str]:
            return words(_last(name)) - project - MAIN

        def likelihood(path: Path) -> tuple[object, ...]:
            shared = len(Path(os.path.commonpath([path.parent, install.path])).parts)
            return self._build(path).source.trust == Trust.GUESS, -shared, len(words(path.name))

        has_main = any(not particular(name) for name in found)
        for image in sorted((one for one in run if _name(one) not in found), key=lambda one: len(particular(one))):
            name, left = _name(image), [path for path in free if path not in taken]
            if name.startswith("ko://"):
                package = name.removeprefix(f"ko://{self.checkout.module()}/")
                fitting = [path for path in left if not self.uses_ko and package in self.checkout.text(path)]
                found[name] = []
            else:
                is_alone = len(run) == 1 and "@" not in image and split_image(image)[1] in _FLOATING
                is_named = project <= words(name) or _last(name) in MAIN
                part = particular(name)
                fitting = [path for path in left if part and part <= words(path)]
                if not fitting and (is_named or is_alone) and not has_main:
                    # `redis:latest` alone in a file is not what the project builds as `shop`.
                    left = [path for path in left if is_named or not is_reference(_last(self._build(path).image))]
                    called = [path for path in left if words(_last(name)) <= words(path)]
                    fitting, has_main = called or sorted(left, key=likelihood), True
            if fitting:
                taken.add(fitting[0])
                found[name] = [replace(self._build(path), source=Source()) for path in fitting]
        return found

    def _said(self, name: str, *, is_loose: bool = False) -> list[Build]:
        """A registry is often a variable, so the last part is enough for a name that looks like the project's."""
        same = [one for one in self.builds if repository(one.image) == repository(name)]
        is_ours = "/" not in name or words(self.checkout.name) <= words(name)
        alike = [one for one in self.builds if _last(one.image) == _last(name)]
        found = same or [one for one in alike if is_ours or (is_loose and one.image.startswith(UNKNOWN))]
        rivals = [one for one in found if one.source.trust == found[0].source.trust]
        # Of two branches of a script, `Dockerfile` is likelier than `Dockerfile.s390x`.
        rivals.sort(key=lambda one: len(one.dockerfile.name))
        return [one for at, one in enumerate(rivals) if one.dockerfile not in (it.dockerfile for it in rivals[:at])]

    def _build(self, dockerfile: Path) -> Build:
        """The project may build it under a name that could not be read."""
        return next((one for one in self.builds if one.dockerfile == dockerfile), Build(Source(), "", dockerfile))

    def lines(self, install: Install | None) -> list[Line]:
        first = self.checkout.dockerfiles[:1]
        own = self.own(install) if install else {self.checkout.name: [self._build(path) for path in first]}
        values = self.checkout.document(install.path / "values.yaml") if install and install.key == "chart" else {}
        lines, used = list[Line](), set[Path]()
        for name, builds in own.items():
            if not builds:
                self.choices.chosen.append(f"the image {name}, built by ko")
                continue
            extra = {"tagValue": path} if (path := _tag_value(values, name)) else {}
            # Under the name that a `ko://` reference stands for, a Dockerfile takes ko's place.
            lines += self._chosen(ko_name(name), builds, extra, used)
        spare: list[Line] = []
        offered = {_last(name) for name in own}
        for one in self.builds:
            name, tag = split_image(one.image)
            if one.dockerfile in used or one.dockerfile not in self.checkout.dockerfiles:
                continue
            if one.source.trust == Trust.TESTS and is_reference(one.image) and name not in own:
                own[name] = [one]  # the tests name it themselves
                lines += self._chosen(name, [one], {"tags": [tag]}, used)
            elif is_reference(_last(name)) and len(spare) < MOST_OTHERS and _last(name) not in offered:
                offered.add(_last(name))
                entry = self._entry(name if is_reference(name) else _last(name), self._placed(one)[0])
                spare.append(Line("", entry, unless=f"also built, {one.source}"))
        if self.checkout.dockerfiles and not own:
            self.choices.doubts.append("No image that it runs seems to be yours. List yours under `images`.")
        self.choices.left_out("Dockerfiles", [str(path) for path in self.checkout.dockerfiles if path not in used])
        return lines + spare

    def _placed(self, build: Build) -> list[Build]:
        folders = [build.context] if build.context else dockerfiles.contexts(self.checkout, build.dockerfile)
        return [replace(build, context=folder) for folder in folders] or [build]

    def _chosen(self, name: str, builds: list[Build], extra: Data, used: set[Path]) -> list[Line]:
        ways = [way for one in builds[: MOST_OTHERS + 1] for way in self._placed(one)][: MOST_OTHERS + 1]
        said = [f"{one.dockerfile} with the context {one.context or Path()} ({one.source})" for one in ways]
        index = self.choices.pick(f"How is {name} built?", said)
        build = ways.pop(index)
        used.add(build.dockerfile)
        self.choices.chosen.append(f"the image {name}, from {said[index]}")
        entry, file = self._entry(name, build), build.dockerfile
        if not build.context:
            self.choices.doubts.append(
                f"{file} copies files that are not here. Make them before `up`, or set `context`."
            )
        for arg in (arg for arg, value in entry.get("args", {}).items() if not value):
            self.choices.doubts.append(f"{file} needs the build argument {arg}. Fill it in under `args`.")
        others = (Line("", self._entry(name, one) | extra, unless=f"or this, {one.source}") for one in ways)
        return [Line("", entry | extra), *others]

    def _entry(self, name: str, build: Build) -> Data:
        text, context = self.checkout.text(build.dockerfile), build.context or Path()
        declared = dockerfiles.defaults(text)
        args = {arg: dockerfiles.argument(self.checkout, build.dockerfile, arg) for arg in dockerfiles.required(text)}
        args |= {arg: value for arg, value in build.args.items() if declared.get(arg, value) != value}
        file = os.path.relpath(build.dockerfile, context)
        rest = {"dockerfile": "" if file == "Dockerfile" else file, "target": build.target, "args": args}
        return {"name": name, "context": context} | {key: value for key, value in rest.items() if value}


def _tag_value(values: object, image: str) -> str:
    """The path of the `tag` that stands beside the image's name in a chart's values."""
    for key, inner in values.items() if isinstance(values, dict) else ():
        names = [dig(inner, field) for field in ("repository", "name", "repo")]
        if any(name and f"/{image}".endswith(f"/{name}") for name in names) and "tag" in inner:
            return f"{key}.tag"
        if found := _tag_value(inner, image):
            return f"{key}.{found}"
    return ""
