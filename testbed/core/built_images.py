"""Puts built images into objects: in the plan, and again in what Helm renders as it installs.

A name counts only as a whole reference. Without a tag it may be a label's key, and without a slash a host or a word,
so then it counts only where its key, variable or flag says that it is an image.
"""

import json
import re
from functools import cache
from typing import Any

from testbed.core import objects
from testbed.core.data import Data
from testbed.core.images import qualified_image, split_image

_WORD = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_HOST = r"[A-Za-z0-9]+(?:[.-]+[A-Za-z0-9]+)*(?::[0-9]+)?"
_REFERENCE = re.compile(rf"(?:{_HOST}/)?{_WORD}(?:/{_WORD})*(?::\w[\w.-]{{0,127}})?(?:@sha256:[0-9a-f]{{64}})?", re.A)
# A run of all that could make a name longer, after the `IMAGE:-` of a shell's default.
_TOKEN = re.compile(r"(?:\$\{\w+:-)?([\w./:@*+%~${-]+)")
_LABEL_BEFORE = re.compile(r"""([\w.-]+)["']?(?::-|\s*[:=]\s*|\s+)["']?\Z""")
_IMAGE_LABEL = re.compile(r"(?:images?|img)$|^related_image", re.I)
_TAG_APART = re.compile(r"image[-_]?(?:tag|version)|(?<![a-z])tag\b", re.I)
_TAINT_EFFECTS = ("NoSchedule", "PreferNoSchedule", "NoExecute")
_LEFT_ALONE = ("labels", "matchLabels", "selector", "nodeSelector", objects.ORIGIN)


def is_reference(text: str) -> bool:
    return len(text) < 500 and bool(_REFERENCE.fullmatch(text))


@cache
def repository(image: str) -> str:
    """The same for every spelling and tag of an image."""
    return split_image(qualified_image(image))[0]


class _Substitution:
    def __init__(self, references: dict[str, str]) -> None:
        self._known = {repository(name): (name, reference) for name, reference in references.items()}
        self._hint = re.compile("|".join(re.escape(name.rpartition("/")[2]) for name in references))
        self._has_tag_apart = False
        self.found: dict[str, set[str]] = {}

    def _take(self, image: object) -> str | None:
        if not (isinstance(image, str) and is_reference(image) and repository(image) in self._known):
            return None
        name, reference = self._known[repository(image)]
        self.found.setdefault(name, set()).add(image)
        return reference

    def text(self, text: str, label: str) -> str:
        def replaced(token: re.Match[str]) -> str:
            if not self._hint.search(word := token[1]):
                return token[0]
            before = _LABEL_BEFORE.search(text[max(token.start(1) - 100, 0) : token.start(1)])
            said = before[1] if before else label if word == text.strip() else ""
            if ":" not in word.rpartition("/")[2]:
                counts = bool(_IMAGE_LABEL.search(said)) and not self._has_tag_apart
            elif "/" in word:
                counts = not word.endswith(_TAINT_EFFECTS)
            else:
                counts = "image" in said.lower() or bool(_IMAGE_LABEL.search(said))
            return token[0].removesuffix(word) + ((counts and self._take(word)) or word)

        return _TOKEN.sub(replaced, text) if self._hint.search(text) else text

    def _fields(self, fields: Data) -> None:
        was = fields.get("image"), fields.get("tag")
        if isinstance(fields.get("tag"), str):  # as in {repository: NAME, tag: TAG}
            name = "/".join(str(fields[key]) for key in ("registry", "repository", "image") if fields.get(key))
            if reference := self._take(f"{name}:{fields['tag'] or 'latest'}"):
                fields["tag"] = split_image(reference)[1]
        for key in (key for key in fields if key not in _LEFT_ALONE):
            fields[key] = self._value(fields[key], str(fields.get("name")) if key == "value" else key)
        for key in ("imagePullPolicy", "pullPolicy") if was != (fields.get("image"), fields.get("tag")) else ():
            if key in fields:
                fields[key] = "IfNotPresent"

    def _value(self, value: Any, label: str) -> Any:
        if isinstance(value, dict):
            self._fields(value)
        elif isinstance(value, list):
            flags = [one if isinstance(one, str) and re.fullmatch(r"-[\w.-]+", one) else label for one in value]
            return [self._value(one, flag) for one, flag in zip(value, [label, *flags], strict=False)]
        return self.text(value, label) if isinstance(value, str) else value

    def into(self, item: Data) -> None:
        if objects.is_crd(item) or not self._hint.search(text := json.dumps(objects.body(item))):
            return
        for container in objects.containers([item]):
            if reference := self._take(container.get("image")):
                container["image"] = reference
                # A custom resource's schema may have no such field, and the tag of a build needs none.
                if "imagePullPolicy" in container or not objects.is_custom(item):
                    container["imagePullPolicy"] = "IfNotPresent"
        self._has_tag_apart = bool(_TAG_APART.search(text.replace("\\n", " ")))
        self._fields(item)


def put_in(items: list[Data], references: dict[str, str]) -> dict[str, set[str]]:
    """`references` maps a name, without a tag, to what takes its place. Returns how each one found was spelt."""
    substitution = _Substitution(references)
    for item in items if references else []:
        substitution.into(item)
    return substitution.found


def in_variables(variables: dict[str, str], references: dict[str, str]) -> dict[str, str]:
    substitution = _Substitution(references)
    return {name: substitution.text(text, name) for name, text in variables.items()}
