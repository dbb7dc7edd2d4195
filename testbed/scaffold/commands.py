"""What one command builds or installs. The program is often a variable, so its verbs and flags tell."""

import re
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path

from testbed.core.data import Data, merged, nested
from testbed.scaffold.checkout import UNKNOWN, Checkout, is_yaml
from testbed.scaffold.claims import NAME, Build, Claim, Dependency, Install, Key, KindConfig, Repository, Source, UsesKo
from testbed.scaffold.scripts import Command

_SWITCHES = {"--load", "--push", "--pull", "--no-cache", "--rm", "--quiet", "-q", "--install", "-i", "--wait"}
_SWITCHES |= {
    "--create-namespace",
    "--atomic",
    "--debug",
    "--force",
    "--dependency-update",
    "--devel",
    "--force-update",
}
_VERSION = re.compile(r"v?\d+\.\d+\.\d+[\w.+-]*")
_CHART = re.compile(r"(?:oci://|https://)?[\w.:/-]+/([\w-]+)")
_GITHUB = re.compile(r"(?:https://)?(?:github|raw\.githubusercontent)\.com/[\w.-]+/([\w-]+)[\w./?=+-]+")


def pairs(texts: list[str]) -> dict[str, str]:
    """Each `NAME=VALUE` that is known in full."""
    found = (re.fullmatch(rf"([\w.-]+)=([^{UNKNOWN}{{]+)", text.strip()) for text in texts)
    return {one[1]: one[2] for one in found if one}


def helm_values(texts: list[str]) -> Data:
    """As `--set` reads them."""
    given = pairs([part for text in texts for part in text.split(",")])
    switches = {"true": True, "false": False}
    typed = {key: int(text) if re.fullmatch(r"0|[1-9][0-9]*", text) else text for key, text in given.items()}
    return merged(*(nested(key, switches.get(str(value), value)) for key, value in typed.items()))


def files(checkout: Checkout, names: list[str], *folders: Path) -> list[Path]:
    return [path for name in names if (path := checkout.find(name, *folders))]


def install_of(checkout: Checkout, source: Source, word: object, *folders: Path) -> Iterator[Install]:
    """A kustomization or plain manifests, whichever lies there."""
    for folder in folders:
        if not (path := checkout.find(word, folder)):
            continue
        if any(checkout.find(name, path) for name in ("kustomization.yaml", "kustomization.yml", "Kustomization")):
            yield Install(source, "kustomize", path)
            return
        inside = checkout.root.joinpath(path).iterdir() if checkout.is_folder(path) else [path]
        if any(is_yaml(one) and "image:" in checkout.text(one) for one in inside):
            yield Install(source, "manifests", path)
            return


def _operands(command: Command, *verbs: str) -> list[str]:
    """The words after the verb that are neither a flag nor a flag's value."""
    words = command.words
    rest = words[next(index for index, word in enumerate(words) if word in verbs) :]
    rest = rest[: next((index for index, word in enumerate(rest) if word[:1] in ("|", ">", "<")), None)]
    return [
        word
        for before, word in pairwise(rest)
        if not word.startswith("-") and (not before.startswith("-") or "=" in before or before in _SWITCHES)
    ]


def _builds(checkout: Checkout, source: Source, command: Command) -> Iterator[Build]:
    operands = [word for word in _operands(command, "build") if word != UNKNOWN]
    for folder in command.folders:
        context = next(filter(checkout.is_folder, files(checkout, operands, folder)), None)
        named = command.value("-f", "--file")
        if named or context:
            dockerfile = checkout.find(named, folder) if named else checkout.find("Dockerfile", context or folder)
            if dockerfile:
                args, target = pairs(command.values("--build-arg")), command.value("--target")
                for image in command.values("-t", "--tag"):
                    yield Build(source, image, dockerfile, context, args, "" if UNKNOWN in target else target)
                return


def _charts(checkout: Checkout, source: Source, command: Command) -> Iterator[Install]:
    operands = _operands(command, "install", "upgrade")
    for before, word in pairwise(["", *operands]):
        if chart := checkout.find(f"{word}/Chart.yaml", *command.folders):
            given = files(checkout, command.values("-f", "--values"), *command.folders)
            values = helm_values(command.values("--set"))
            yield Install(source, "chart", chart.parent, before, command.value("-n", "--namespace"), given, values)


def _namespace(command: Command) -> str:
    return given if NAME.fullmatch(given := command.value("-n", "--namespace")) else ""


def _published_chart(source: Source, command: Command) -> Iterator[Dependency]:
    # A variable with more flags may follow.
    operands, version = _operands(command, "install", "upgrade")[:2], command.value("--version")
    if len(operands) == 2 and _VERSION.fullmatch(version):
        release, address = operands
        if url := command.value("--repo"):
            address = f"{url.rstrip('/')}/{address}"
        if (found := _CHART.fullmatch(address)) and NAME.fullmatch(release):
            values = helm_values(command.values("--set"))
            yield Dependency(source, "chart", address, found[1], release, version, _namespace(command), values)


def _published_objects(source: Source, command: Command) -> Iterator[Dependency]:
    flags: dict[Key, tuple[str, str]] = {"kustomize": ("-k", "--kustomize"), "manifests": ("-f", "--filename")}
    for key, spellings in flags.items():
        for address in command.values(*spellings):
            found, version = _GITHUB.fullmatch(address), _VERSION.search(address)
            if found and version and NAME.fullmatch(found[1]):
                yield Dependency(source, key, address, found[1], found[1], version[0], _namespace(command))


def claims(checkout: Checkout, source: Source, command: Command) -> Iterator[Claim]:
    words = set(command.words)
    if words & {"build", "apply", "resolve", "publish"} and any(re.fullmatch(r"(.*/)?ko", word) for word in words):
        yield UsesKo(source)
    if "build" in words and command.values("-t", "--tag"):
        yield from _builds(checkout, source, command)
    elif {"create", "cluster"} <= words:
        yield from (KindConfig(source, path) for path in files(checkout, command.values("--config"), *command.folders))
        if not command.values("--config") and re.search(rf"kind|{UNKNOWN}", command.words[0]):
            yield KindConfig(source, None)
    elif {"repo", "add"} <= words:
        named = pairwise(_operands(command, "add"))
        yield from (Repository(source, *one) for one in named if re.fullmatch(r"https://[\w.:/-]+", one[1]))
    elif words & {"install", "upgrade"}:
        yield from list(_charts(checkout, source, command)) or _published_chart(source, command)
    elif words & {"apply", "create"} and not any(word.startswith("--dry-run") for word in words):
        yield from _published_objects(source, command)
        piped = _operands(command, "build", "kustomize") if words & {"build", "kustomize"} else []
        for word in [*command.values("-k", "--kustomize", "-f", "--filename"), *piped]:
            for one in install_of(checkout, source, word, *command.folders):
                one.namespace = command.value("-n", "--namespace")
                yield one
