"""What the files of Skaffold, Tilt, chartpress and GitHub Actions say. Any part of one may have any shape."""

import ast
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from testbed.core.data import Data
from testbed.scaffold import scripts
from testbed.scaffold.checkout import UNKNOWN, Checkout, words
from testbed.scaffold.claims import Build, Claim, Install, KindConfig, Source, Trust, UsesKo
from testbed.scaffold.commands import files, helm_values, install_of, pairs


def _at(value: Any, *paths: str) -> list[Any]:
    """All that lies under the dotted paths, through any list on the way."""
    found = []
    for path in paths:
        level = [value]
        for key in path.split("."):
            inner = [one[key] for one in level if isinstance(one, dict) and one.get(key) is not None]
            level = [item for one in inner for item in (one if isinstance(one, list) else [one])]
        found += level
    return found


def _text(value: Any, *paths: str) -> str:
    return str(next(iter(_at(value, *paths)), ""))


def _settings(value: Any, *paths: str) -> list[str]:
    tables = (one for one in _at(value, *paths) if isinstance(one, dict))
    return [f"{key}={str(one).lower() if isinstance(one, bool) else one}" for it in tables for key, one in it.items()]


def _build(
    checkout: Checkout, source: Source, image: str, context: Path | None, file: Path | None, args: list[str], stage: str
) -> Iterator[Build]:
    if image and file and not checkout.is_folder(file):
        yield Build(source, image, file, context, pairs(args), "" if UNKNOWN in stage else stage)


def skaffold(checkout: Checkout, file: Path) -> Iterator[Claim]:
    here = file.parent
    for document in checkout.documents(file):
        yield from _pipeline(checkout, Source(Trust.DEPLOYS, str(file)), document, here)
        for profile in _at(document, "profiles"):
            name = _text(profile, "name")
            trust = Trust.TESTS if words(name) <= {"test", "e2e", "kind"} else Trust.MENTIONS
            yield from _pipeline(checkout, Source(trust, f"{file}, profile {name}"), profile, here)


def _pipeline(checkout: Checkout, source: Source, pipeline: Data, here: Path) -> Iterator[Claim]:
    for one in _at(pipeline, "build.artifacts"):
        if isinstance(one, dict) and "ko" in one:
            yield UsesKo(source)
        elif context := checkout.find(_text(one, "context") or ".", here):
            file = checkout.find(_text(one, "docker.dockerfile") or "Dockerfile", context)
            args, stage = _settings(one, "docker.buildArgs"), _text(one, "docker.target")
            yield from _build(checkout, source, _text(one, "image"), context, file, args, stage)
    kustomized = _at(pipeline, "manifests.kustomize.paths", "deploy.kustomize.paths")
    for word in kustomized + _at(pipeline, "manifests.rawYaml", "deploy.kubectl.manifests"):
        yield from install_of(checkout, source, str(word).partition("/*")[0], here)
    for one in _at(pipeline, "manifests.helm.releases", "deploy.helm.releases"):
        if chart := checkout.find(_text(one, "chartPath"), here):
            given, values = files(checkout, _at(one, "valuesFiles"), here), helm_values(_settings(one, "setValues"))
            yield Install(source, "chart", chart, _text(one, "name"), _text(one, "namespace"), given, values)


def chartpress(checkout: Checkout, file: Path) -> Iterator[Claim]:
    source, here = Source(Trust.DEPLOYS, str(file)), file.parent
    for chart in _at(checkout.document(file), "charts"):
        if folder := checkout.find(_text(chart, "chartPath", "name"), here):
            yield Install(source, "chart", folder)
        for key, one in (pair for table in _at(chart, "images") if isinstance(table, dict) for pair in table.items()):
            context = _text(one, "contextPath") or f"images/{key}"
            dockerfile = checkout.find(_text(one, "dockerfilePath") or f"{context}/Dockerfile", here)
            image, args = _text(one, "imageName") or _text(chart, "imagePrefix") + key, _settings(one, "buildArgs")
            yield from _build(checkout, source, image, checkout.find(context, here), dockerfile, args, "")


def tilt(checkout: Checkout, file: Path) -> Iterator[Claim]:
    """Starlark parses as Python. Only literals, and names for them, are understood."""
    source, here = Source(Trust.DEPLOYS, str(file)), file.parent
    nodes = scripts.python_nodes(checkout.text(file))
    named = {ast.unparse(node.targets[0]): node.value for node in nodes if isinstance(node, ast.Assign)}

    def literal(node: ast.expr) -> Any:
        with suppress(ValueError, TypeError):
            return ast.literal_eval(named.get(ast.unparse(node), node))
        return UNKNOWN

    for call in (node for node in nodes if isinstance(node, ast.Call)):
        function = ast.unparse(call.func)
        given = {str(index): literal(one) for index, one in enumerate(call.args)}
        given |= {str(one.arg): literal(one.value) for one in call.keywords}
        if function.startswith("docker_build"):
            context, path = _text(given, "1", "context"), _text(given, "dockerfile")
            dockerfile = checkout.find(path or f"{context}/Dockerfile", here)
            image, args, stage = _text(given, "0", "ref"), _settings(given, "build_args"), _text(given, "target")
            yield from _build(checkout, source, image, checkout.find(context, here), dockerfile, args, stage)
        elif function in ("kustomize", "k8s_yaml"):
            yield from (one for word in _at(given, "0") for one in install_of(checkout, source, word, here))
        elif function == "helm" and (chart := checkout.find(_text(given, "0"), here)):
            paths, values = files(checkout, _at(given, "values"), here), helm_values(list(map(str, _at(given, "set"))))
            yield Install(source, "chart", chart, _text(given, "name"), _text(given, "namespace"), paths, values)
        elif function == "ko_build":
            yield UsesKo(source)


def workflow(checkout: Checkout, file: Path) -> Iterator[tuple[Source, Claim | scripts.Command]]:
    document = checkout.document(file)
    jobs = document["jobs"] if isinstance(document.get("jobs"), dict) else {"": document.get("runs")}
    for name, job in jobs.items():
        source = Source(Trust.of(f"{file} {name}"), str(file))
        for step in _at(job, "steps"):
            variables = pairs([text for one in (document, job, step) for text in _settings(one, "env")])
            given = {
                key: _filled(text, variables) for key, _, text in (s.partition("=") for s in _settings(step, "with"))
            }
            here = checkout.find(_text(step, "working-directory"), Path()) or Path()
            commands = scripts.shell_in(checkout, _filled(_text(step, "run"), variables), here, variables)
            yield from ((source, one) for one in (*commands, *_action(checkout, source, _text(step, "uses"), given)))


def _filled(text: str, variables: dict[str, str]) -> str:
    for name, value in variables.items():
        text = text.replace(f"${{{{ env.{name} }}}}", value)
    return text


def _action(checkout: Checkout, source: Source, action: str, given: dict[str, str]) -> Iterator[Claim]:
    given = {key: scripts.expanded(text, {}) for key, text in given.items()}
    if action.startswith("docker/build-push-action"):
        context = given.get("context", ".")
        file = checkout.find(given.get("file", f"{context}/Dockerfile"), Path())
        args, stage = given.get("build-args", "").split("\n"), given.get("target", "")
        for image in given.get("tags", UNKNOWN).replace(",", " ").split():
            yield from _build(checkout, source, image, checkout.find(context, Path()), file, args, stage)
    elif "kind" in words(action.partition("@")[0]) and (path := checkout.find(given.get("config", ""), Path())):
        yield KindConfig(source, path)
