"""The settings of a project's first stack."""

from pathlib import Path

from testbed.config import pins
from testbed.core import objects
from testbed.core.data import dig
from testbed.core.errors import Refusal
from testbed.scaffold import dependencies, evidence, installs
from testbed.scaffold.checkout import TOOLS, Checkout, is_sample, words
from testbed.scaffold.choices import MOST_OTHERS, Choices
from testbed.scaffold.claims import NAME, Build, Dependency, Install, KindConfig, Source, UsesKo
from testbed.scaffold.images import Images
from testbed.scaffold.stack_text import Line

# By a Go module's folder and name.
_SHIPPED = {
    (".", "github.com/kubeflow/trainer"): "cpu-default",
    ("operator", "github.com/ai-dynamo/grove/operator"): "grove-kai",
    (".", "github.com/llm-d/llm-d-router"): "inference-sim",
    (".", "sigs.k8s.io/gateway-api-inference-extension"): "inference-sim",
}
_NOUNS = {"chart": "the chart", "kustomize": "the kustomization", "manifests": "the manifests in"}


def settings(checkout: Checkout, choices: Choices) -> list[Line]:
    for (folder, module), stack in _SHIPPED.items():
        if checkout.module(folder) == module:
            choices.chosen.append(f"the shipped stack {stack}, built from this checkout")
            return [Line("testbed:extends", stack), Line("testbed:source", Path())]
    claims = evidence.gather(checkout)
    ways = installs.candidates(checkout, [one for one in claims if isinstance(one, Install)])
    if not (ways or checkout.dockerfiles):
        raise Refusal(
            f"{checkout.root} has no Dockerfile, chart, kustomization or folder of manifests. "
            "Run `testbed init` in your project's top folder."
        )
    builds = [one for one in claims if isinstance(one, Build)]
    images = Images(checkout, builds, any(isinstance(one, UsesKo) for one in claims), choices)
    install, addon = None, [Line("name", checkout.name)]
    if likeliest := installs.best(ways, images):
        answers = [f"{_NOUNS[one.key]} {one.path} ({one.source})" for one in likeliest]
        index = choices.pick("What do the tests install?", answers)
        choices.chosen.append(answers[index])
        install = likeliest[index]
        addon = _addon(install, likeliest + [one for one in ways if one not in likeliest], images)
    else:
        choices.doubts.append("Nothing to install was found. Give the add-on `manifests`, `kustomize` or `chart`.")
    published = dependencies.known(claims, {checkout.name, str(addon[0].value)})
    if needed := _needed(install, published, choices) if install else []:
        addon.append(Line("after", [one.name for one in needed]))
    if built := images.lines(install):
        addon.append(Line("images", under=built))
    said = [one for one in claims if isinstance(one, KindConfig)]
    return [
        Line("testbed:workload", "none"),
        *_kind_config(checkout, said, install.path if install else Path(), choices),
        Line("testbed:addons", under=[Line("", under=addon), *dependencies.lines(published, needed, choices)]),
    ]


def _addon(install: Install, ways: list[Install], images: Images) -> list[Line]:
    checkout, choices = images.checkout, images.choices
    # Tests look for objects that are named after the release.
    name = install.release if NAME.fullmatch(install.release) else checkout.name
    for one in (one for one in ways if one.error):
        choices.doubts.append(f"{one.path} did not render. {' '.join(one.error.split())[:400]}")
    others = installs.others([one for one in ways if one is not install], images)
    lines = [Line("name", name), Line(install.key, install.path)]
    lines += [Line(one.key, one.path, unless=f"or this, {one.source}") for one in others[:MOST_OTHERS]]
    choices.left_out("ways to install", [str(one.path) for one in others])
    places = [dig(item, "metadata.namespace") for item in install.items if objects.is_workload(item)]
    given = [install.namespace] if NAME.fullmatch(install.namespace) else []
    if (namespace := next(filter(None, given + places), name)) != name:
        lines.append(Line("namespace", namespace))
    lines += [Line(key, it) for key, it in (("valuesFiles", install.values_files), ("values", install.values)) if it]
    return lines


def _needed(install: Install, published: list[Dependency], choices: Choices) -> list[Dependency]:
    """Those whose CRDs the project's objects use."""
    defined = {dig(item, "spec.group") for item in install.items if objects.is_crd(item)}
    groups = sorted({objects.group(item) for item in install.items if objects.is_custom(item)} - defined)
    providers = {group: dependencies.provider(group, published) for group in groups}
    if foreign := [group for group, one in providers.items() if not one]:
        choices.doubts.append(
            f"It needs the CRDs of {', '.join(foreign)}. Add an add-on for them, and name it in `after`."
        )
    return [one for one in published if one in providers.values()]


def _kind_config(checkout: Checkout, said: list[KindConfig], install: Path, choices: Choices) -> list[Line]:
    def is_general(path: Path) -> bool:
        """Neither its name nor its place says that it is for something particular."""
        is_shared = set(path.parent.parts) <= TOOLS | {"testing", "kind", "config", *install.parts}
        return is_shared and words(path.stem) <= {"kind", "cluster", "config", "e2e", "test"}

    known: dict[Path | None, Source] = {}
    for one in [*said, *(KindConfig(Source(), path) for path in [*checkout.kind_configs, None])]:
        if not one.path or (checkout.is_kind_config(one.path) and not is_sample(one.path)):
            known.setdefault(one.path, one.source)
    # Having none is likelier than one for something particular.
    paths = sorted(known, key=lambda path: (known[path].trust, 1 if not path else 0 if is_general(path) else 2))
    likeliest = [path for path in paths if known[path].trust == known[paths[0]].trust]
    answers = [f"{path} ({known[path]})" if path else "none" for path in likeliest]
    index = choices.pick("Which kind configuration do the tests use?", answers)
    lines = []
    if config := likeliest[index]:
        lines.append(Line("testbed:kindConfig", config))
        choices.chosen.append(f"the kind configuration {answers[index]}")
        if checkout.document(config).keys() & {"featureGates", "runtimeConfig"}:
            choices.doubts.append(
                f"{config} turns features on. If Kubernetes {pins.KUBERNETES} lacks one, set `testbed:kubernetes`."
            )
    others = [path for path in paths if path and path != config]
    choices.left_out("kind configurations", list(map(str, others)))
    return lines + [Line("testbed:kindConfig", it, unless=f"or this, {known[it]}") for it in others[:MOST_OTHERS]]
