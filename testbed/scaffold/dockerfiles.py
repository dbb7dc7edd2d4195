"""What a Dockerfile needs, where the project's own files do not say."""

import os
import re
from pathlib import Path

from testbed.scaffold import scripts
from testbed.scaffold.checkout import UNKNOWN, Checkout
from testbed.sources.dockerfile import copied, instructions

_RECIPE = re.compile(r"(docker|container|make)file|\.(mk|md)$|^(__init__\.py|OWNERS)$", re.IGNORECASE)
_PROJECT = {"go.mod", "pyproject.toml", "setup.py", "package.json", "Cargo.toml", "pom.xml", "build.gradle"}


def contexts(checkout: Checkout, dockerfile: Path) -> list[Path]:
    """The nearest folder that has all that is copied. Any folder has `.`, so then there may be several."""
    steps = instructions(checkout.text(dockerfile))
    given = (source for name, text in steps if name in ("COPY", "ADD") for source in copied(name, text))
    sources = {os.path.normpath(f"/{one}").lstrip("/") for one in given if not re.search(r"\$|://|\*\*", one)}

    def is_whole(folder: Path) -> bool:
        names = {path.name for path in checkout.files if path.parent == folder}
        has_own = folder == dockerfile.parent and not all(map(_RECIPE.search, names))
        return has_own or folder == Path() or bool(names & _PROJECT)

    if sources == {""}:
        return list(filter(is_whole, dockerfile.parents))
    root = checkout.root
    return [it for it in dockerfile.parents if all(any((root / it).glob(one)) for one in sources if one)][:1]


def defaults(text: str) -> dict[str, str]:
    """Each argument that it declares."""
    declared = [rest.partition("=") for name, rest in instructions(text) if name == "ARG"]
    return {name.strip(): default.strip("\"' ") for name, _, default in reversed(declared)}


def required(text: str) -> list[str]:
    """The arguments that a FROM needs, and that have no real default."""
    bases = " ".join(re.sub(r"--\S+", "", rest) for name, rest in instructions(text) if name == "FROM")
    used = dict.fromkeys(re.findall(r"\$\{?(\w+)\b(?!:)", bases) + re.findall(r"\$(\w+):", bases))
    unset = (name for name in used if defaults(text).get(name) in ("", "undefined"))
    return [name for name in unset if not re.match("TARGET|BUILD(OS|AR|PL)", name)]


def argument(checkout: Checkout, dockerfile: Path, name: str) -> str:
    """The value that the nearest Makefile has for it."""
    beside = [path for path in checkout.files if path.parent in dockerfile.parents]
    for file in reversed([path for path in beside if path.name == "Makefile" or path.suffix == ".mk"]):
        value = scripts.expanded(f"$({name})", scripts.make_variables(checkout, file), is_make=True)
        if value and UNKNOWN not in value:
            return value
    return ""
