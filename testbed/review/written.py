"""Reads the changed manifests as they are written, whether or not a stack uses them."""

import re
from pathlib import Path
from typing import Any

from testbed.core import secrets
from testbed.core.data import Data, dig, digest, with_texts
from testbed.core.errors import Refusal
from testbed.review import masking
from testbed.review.changes import is_object
from testbed.sources import manifests

_KUSTOMIZATIONS = ("kustomization.yaml", "kustomization.yml", "Kustomization")
_CHART_FILES = re.compile(r"(templates|crds|charts)/|(Chart|requirements|values[^/]*)\.ya?ml$")
_ACTION = re.compile(r"\{\{.*?\}\}", re.DOTALL)
_MARK = re.compile(r"TESTBED(\d+)ACTION")


def _text(file: Path) -> str:
    return file.read_text(errors="replace") if file.is_file() and not file.is_symlink() else ""


def _parsed(text: str, file: Path) -> list[Any] | None:
    try:
        return manifests.parse(text.encode(), file)
    except Refusal:
        return None


def _template(text: str, file: Path) -> tuple[list[Any] | None, list[str]]:
    """A template as objects, so that it is masked as they are; and the lines of logic that this leaves out."""
    actions: dict[str, int] = {}
    marked = _ACTION.sub(lambda one: f"TESTBED{actions.setdefault(one[0], len(actions))}ACTION", text)
    spelt = list(actions)

    def restored(marked: str) -> str:
        return _MARK.sub(lambda one: "".join(spelt[int(one[1]) :][:1]), marked)

    lines = [(line, not _MARK.sub("", line).strip()) for line in marked.splitlines()]
    found = _parsed("\n".join(line for line, is_logic in lines if not is_logic), file)
    # With an `else`, or a kind that is a value, a Secret's data could pass for another object's.
    kinds = [str(dig(one, "kind")) for one in found or []]
    if any(map(_MARK.search, kinds)) or kinds.count("Secret") < len(re.findall(r"(?m)^kind: *.?Secret\b", text)):
        return None, []
    return with_texts(found, restored), [restored(line).strip() for line, is_logic in lines if is_logic and line]


def _content(file: Path, root: Path, hide: masking.Hide) -> tuple[list[Any], object] | None:
    """What may be shown of a manifest, and the rest of it. None if the file is no manifest."""
    folders = [folder for folder in file.parents if folder.is_relative_to(root)]
    charts = (folder for folder in folders if (folder / "Chart.yaml").is_file())
    is_charted = any(_CHART_FILES.match(str(file.relative_to(chart))) for chart in charts) and file.suffix != ".md"
    is_kustomized = file.name in _KUSTOMIZATIONS or any(
        re.search(rf"(?m)^[^#\n]*[\s=/\[\"']{re.escape(str(file.relative_to(folder)))}\b", _text(folder / name))
        for folder in folders
        for name in _KUSTOMIZATIONS
    )
    is_data = file.suffix.lower() in (".yaml", ".yml", ".json") or file.name in _KUSTOMIZATIONS
    text = _text(file) if is_charted or is_kustomized or is_data else ""
    looks_like_one = is_data and all(re.search(rf"(?m)^[ {{-]*\"?{key}\"?:", text) for key in ("apiVersion", "kind"))
    if not (text and (is_charted or is_kustomized or looks_like_one)):
        return None
    is_in_templates = "templates" in file.relative_to(root).parts
    is_template = "{{" in text and (is_in_templates or (is_data and _parsed(text, file) is None))
    found, logic = _template(text, file) if is_template else (_parsed(text, file) if is_data else None, [])
    if found is None:
        return [], text
    if file.name in _KUSTOMIZATIONS:
        return [masking.patches(one, hide) for one in found], []
    if is_charted and file.name.startswith("values") and not is_template:  # any of them may end up in a Secret
        return [masking.values(one, hide) for one in found], []
    if is_charted and file.name == "Chart.yaml":
        return found, []
    found = [item for one in found for item in (one["items"] if isinstance(dig(one, "items"), list) else [one])]
    patches = [one for one in found if isinstance(one, list) and all(dig(step, "op") for step in one)]
    rest = [one for one in found if not is_object(one) and one not in patches]
    shown = [*filter(is_object, found), *(masking.patches(one, hide) for one in patches)]
    return (shown, [*logic, *rest]) if shown or is_charted or is_kustomized else None


def read(changed: list[Path], root: Path, known: set[str], hide: masking.Hide) -> Data:
    """Each changed manifest by its path, masked. Of what cannot be masked there is only a digest."""
    contents = {str(file.relative_to(root)): found for file in changed if (found := _content(file, root, hide))}
    items = [one for shown, _ in contents.values() for one in shown if is_object(one)]
    masker = secrets.Masker(known | secrets.held_by(items), hide)
    return {
        path: {"shown": [masker.item(one) if is_object(one) else masker.data(one) for one in shown]}
        | ({"rest": digest(rest)} if rest else {})
        for path, (shown, rest) in contents.items()
    }
