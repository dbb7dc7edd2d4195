"""What an image is built from. Its digest decides whether to build; the image's own ID is its tag."""

import os
import re
import uuid
from collections.abc import Iterator
from glob import escape, glob
from pathlib import Path

from pathspec import GitIgnoreSpec

from testbed.core.data import digest
from testbed.core.errors import Refusal
from testbed.core.images import IMAGE_CONTEXT, Build
from testbed.sources import cache, dockerfile

_REMOTE = re.compile(r"[a-z][a-z0-9+-]*://|git@")
# Of a repository, a build can tell the commit and the tags. The rest changes with every `git status`.
_GIT = ["**/.git/*", "!**/.git/HEAD", "!**/.git/packed-refs", "!**/.git/refs", "**/.git/refs/remotes"]
_VARIABLES = ["DOCKER_DEFAULT_PLATFORM", "SOURCE_DATE_EPOCH"]


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace")


def _dockerfile(build: Build) -> Path:
    path = Path(build.context, build.dockerfile)
    if not path.is_file():
        raise Refusal(f"The image {build.name} needs {path}, which does not exist. Check the path or the revision.")
    return path


def _instructions(build: Build) -> list[tuple[str, str]]:
    if build.command:
        return []
    return list(dockerfile.instructions(_text(_dockerfile(build))))


def _expanded(text: str, values: dict[str, str]) -> str:
    def value(found: re.Match[str]) -> str:
        given = values.get(found[1] or found[2], "")
        return (given and found[4]) if found[3] == "+" else given or found[4] or ""

    return re.sub(r"\$(?:(\w+)|\{(\w+)(?::?([-+])([^}]*))?\})", value, re.sub("[\"']", "", text))


def base_images(build: Build) -> list[str]:
    """The images that the builder takes from the engine or a registry, as the build spells them."""
    if build.source:
        return [build.source]
    if build.command:
        return []
    images = [dockerfile.directive(_text(_dockerfile(build)), "syntax")]
    stages, values = ["scratch"], dict(build.args)
    for instruction, text in _instructions(build):
        words = [word for word in text.split() if not word.startswith("--")]
        if instruction == "ARG":
            for name, _, default in (word.partition("=") for word in words if "=" in word):
                values.setdefault(name, _expanded(default, values))
        elif instruction == "FROM" and words:
            images += [image for image in [_expanded(words[0], values)] if image.lower() not in stages]
            stages += map(str.lower, words[2:])
        elif instruction in ("COPY", "RUN"):
            named = [_expanded(one, values) for one in re.findall(r"(?:^|\s)--(?:mount=\S*?)?from=([^\s,]+)", text)]
            images += [image for image in named if not image.isdigit() and image.lower() not in stages]
    images = [image for image in images if image and image not in build.contexts | build.bases]
    images += [one.removeprefix(IMAGE_CONTEXT) for one in build.contexts.values() if one.startswith(IMAGE_CONTEXT)]
    return sorted(set(images))


def _all_sources(build: Build) -> list[str]:
    instructions = _instructions(build)
    if not any(name in ("COPY", "ADD") or "--mount" in text for name, text in instructions):
        return ["."]  # as is usual on a base whose ONBUILD lines do the copying
    return [source for instruction in instructions for source in dockerfile.copied(*instruction)]


def _ignored(files: list[Path], irrelevant: list[str]) -> GitIgnoreSpec:
    """Ignoring too little only costs a cached build."""
    lines = [line.strip() for line in _text(files[0]).splitlines()] if files else []
    # Docker's exceptions reach into ignored folders and git's do not. Podman prefers a file of its own.
    is_plain = not any(line.startswith("!") for line in lines) and ".containerignore" not in [one.name for one in files]
    rules = ["/" + line.lstrip("/") for line in lines if is_plain and line[:1] not in ("", "#")]
    return GitIgnoreSpec.from_lines([*_GIT, *irrelevant, *rules])


def _below(context: Path, path: Path, ignored: GitIgnoreSpec) -> Iterator[Path]:
    is_folder = path.is_dir() and not path.is_symlink()
    if path == context or not ignored.match_file(f"{path.relative_to(context)}{'/' if is_folder else ''}"):
        yield path
        for child in path.iterdir() if is_folder and os.access(path, os.R_OK | os.X_OK) else []:
            yield from _below(context, child, ignored)


def _reached(context: Path, sources: list[str], own_rules: list[Path], irrelevant: list[str]) -> set[Path]:
    rules = [path for path in [*own_rules, context / ".dockerignore", context / ".containerignore"] if path.is_file()]
    patterns = {os.path.normpath("/" + source).lstrip("/") for source in sources}  # `..` stays inside the context
    is_unsure = any(re.search(r"^$|\*\*|[$\[\\]", pattern) for pattern in patterns)
    roots = [] if is_unsure else [path for pattern in patterns for path in context.glob(pattern)]
    if is_unsure or any(os.path.realpath(path) != str(path) for path in roots):  # the builder follows such a link
        roots = [context]
    ignored = _ignored(rules, irrelevant)
    return {*(path.resolve() for path in rules), *(path for root in roots for path in _below(context, root, ignored))}


def matching(folder: Path, patterns: list[str]) -> set[Path]:
    """What a command reads. With no pattern that is the whole folder, less what git ignores."""
    folder = folder.resolve()
    if not patterns:
        lines = _text(file).splitlines() if (file := folder / ".gitignore").is_file() else []
        return set(_below(folder, folder, GitIgnoreSpec.from_lines([*_GIT, *lines])))
    found = set[Path]()
    for pattern in patterns:
        matches = glob(str(Path(escape(str(folder)), pattern)), recursive=True)  # noqa: PTH207  # it may be absolute
        if not (roots := [Path(one).resolve() for one in matches if Path(one).exists()]):
            raise Refusal(f"inputs: nothing in {folder} matches {pattern}. Correct it.")
        found |= {path for root in roots for path in _below(root, root, GitIgnoreSpec.from_lines(_GIT))}
    return found


def digest_of(folder: Path, patterns: list[str]) -> str:
    return digest([(os.path.relpath(path, folder), _content(path)) for path in sorted(matching(folder, patterns))])


def _paths(build: Build, is_doubted: bool = False) -> set[Path]:
    if build.source:
        return set()
    if build.command:
        return matching(Path(build.context), build.inputs)
    context, file = Path(build.context).resolve(), _dockerfile(build)
    own_rules, sources = [Path(f"{file}.dockerignore")], ["."] if is_doubted else _all_sources(build)
    paths = {file.resolve(), *_reached(context, sources, own_rules, build.irrelevant)}
    for folder in (Path(one).resolve() for one in build.contexts.values() if not _REMOTE.match(one)):
        paths |= _reached(folder, ["."], [], []) if folder.exists() else set()
    return paths


def _content(path: Path) -> object:
    if path.is_symlink():
        return str(path.readlink())
    is_readable = path.is_file() and os.access(path, os.R_OK)
    return [cache.file_digest(path), bool(path.stat().st_mode & 0o100)] if is_readable else None


def inputs(build: Build) -> dict[Path, object]:
    """Each file that goes in, as far as git would record it, and a value that changes with it."""
    root = Path(build.context).resolve()
    files = [path for path in sorted(_paths(build)) if path.is_symlink() or not path.is_dir()]
    return {path: _content(path) for path in files if ".git" not in Path(os.path.relpath(path, root)).parts}


def _reads_the_network(build: Build) -> bool:
    addresses = [*_all_sources(build), *build.contexts.values()]
    return any(_REMOTE.match(one) and not re.search(rf"^{IMAGE_CONTEXT}|#[0-9a-f]{{40}}", one) for one in addresses)


def reads_more(build: Build, log: str) -> bool:
    """Whether the builder has copied more than the Dockerfile shows, as a base's ONBUILD lines do."""
    seen = set(re.findall(r"(?m)^(?:#\d+ \[[^]]*\d\]|.*STEP \S+:) +(?:ONBUILD|COPY|ADD)\b.*", log))
    return "ONBUILD" in log or len(seen) > sum(name in ("COPY", "ADD") for name, _ in _instructions(build))


def digests(build: Build, is_doubted: bool = False) -> dict[str, str]:
    """That of each input, by its name. If our reading of the Dockerfile is doubted, the whole context counts."""
    if build.source:
        return {"its source": digest(build.source)}
    if _reads_the_network(build):
        return {"what it downloads": uuid.uuid4().hex}  # only the builder can tell
    contexts = {
        name: one if _REMOTE.match(one) else os.path.relpath(one, build.context) for name, one in build.contexts.items()
    }
    file = os.path.relpath(Path(build.context, build.dockerfile), build.context)
    root, settings = Path(build.context).resolve(), [file, build.target, build.args, contexts, build.command]
    paths = sorted(_paths(build, is_doubted))
    files = {os.path.relpath(path, root): digest(path.lstat().st_mode, _content(path)) for path in paths}
    return files | {"its settings": digest(settings, [os.environ.get(name) for name in _VARIABLES])}


def fingerprint(build: Build) -> str:
    return digest(digests(build))
