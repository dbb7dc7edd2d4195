"""The ways to install a project, and which of them to take."""

import os
from dataclasses import replace
from pathlib import Path

from testbed.config import pins
from testbed.core import objects
from testbed.core.data import merged
from testbed.core.errors import Failure
from testbed.scaffold.checkout import Checkout, is_aside, is_sample, is_yaml, words
from testbed.scaffold.claims import Install, Source, Trust
from testbed.scaffold.images import MAIN, Images
from testbed.sources.mirror import Mirror
from testbed.sources.reader import Reader

_PLAIN = {"deploy", "deployment", "deployments", "k8s", "kubernetes", "manifests"}
_MOST_TRIES, _MOST_GUESSES = 16, 4


def _guessed(checkout: Checkout) -> list[Install]:
    """Kubebuilder's `default`, then charts, other kustomizations and plain files."""
    charts = [path.parent for path in checkout.files if path.name == "Chart.yaml"]
    charts = [chart for chart in charts if not any(chart.is_relative_to(other / "charts") for other in charts)]
    listed = [path for path in checkout.files if path.name.lower().split(".")[0] == "kustomization"]
    documents = {path.parent: checkout.document(path) for path in listed}
    included = {
        Path(os.path.normpath(folder / str(resource)))
        for folder, document in documents.items()
        for key in ("resources", "bases", "components")
        if isinstance(resources := document.get(key), list) and not is_aside(folder)
        for resource in resources
    }
    overlays = [
        folder
        for folder, document in documents.items()
        if document.get("kind") != "Component" and (folder.name == "default" or folder not in included)
    ]
    plain = {
        path.parent: None
        for path in filter(is_yaml, checkout.files)
        if path.parent.name in _PLAIN and path.parent not in documents and path.parent not in charts
    }
    found = [
        *(Install(Source(), "chart", chart) for chart in charts),
        *(Install(Source(), "kustomize", folder) for folder in overlays),
        *(Install(Source(), "manifests", folder) for folder in plain),
    ]

    def rank(one: Install) -> tuple[object, ...]:
        way = 0 if one.path.name == "default" else ["chart", "kustomize", "manifests"].index(one.key) + 1
        return is_aside(one.path), way, len(words(one.path.name) - words(checkout.name) - MAIN)

    return sorted(found, key=rank)


def candidates(checkout: Checkout, said: list[Install]) -> list[Install]:
    """Each one once, the likeliest first."""
    guessed = _guessed(checkout)
    first: dict[Path, Install] = {}
    for one in [*(one for one in said if not is_sample(one.path)), *guessed]:
        first.setdefault(one.path, one)
    # A passing mention, as by a release script, says less about the order than a name does.
    order = {one.path: index for index, one in enumerate(guessed)}
    return sorted(
        first.values(),
        key=lambda one: (one.source.trust, order.get(one.path, len(order)) * (one.source.trust == Trust.MENTIONS)),
    )


def _render(checkout: Checkout, one: Install) -> None:
    reader, path = Reader(Mirror(), pins.KUBERNETES), checkout.root / one.path
    try:
        if one.key == "chart":
            values = merged(*map(checkout.document, one.values_files), one.values)
            one.items = reader.chart(path, checkout.name, checkout.name, values)[2]
        else:
            one.items = getattr(reader, one.key)(path)
    except Failure as error:
        one.error = str(error)


def _runs_own(one: Install, images: Images) -> bool:
    lasting = [item for item in one.items if objects.is_workload(item) and item["kind"] not in ("Job", "Pod")]
    return bool(images.own(replace(one, items=lasting)))


def best(installs: list[Install], images: Images) -> list[Install]:
    """The most trusted of those that run the project's own image. A script also installs what its tests need."""
    own: list[Install] = []
    foreign: list[Install] = []
    guesses = [one for one in installs if one.source.trust == Trust.GUESS]
    for one in installs[: len(installs) - len(guesses)][:_MOST_TRIES] + guesses[:_MOST_GUESSES]:
        if own and one.source.trust > own[0].source.trust:
            break
        _render(images.checkout, one)
        if objects.images(one.items):
            (own if _runs_own(one, images) else foreign).append(one)
    return own or foreign or installs[:1]


def others(ways: list[Install], images: Images) -> list[Install]:
    """Without those that prove to run nothing, such as a folder of CRDs. A chart is not tried: it may download."""
    for one in (one for one in ways[:_MOST_TRIES] if one.key != "chart" and not (one.items or one.error)):
        _render(images.checkout, one)
    left = [one for one in ways if not one.items or any(map(objects.is_workload, one.items))]
    return sorted(left, key=lambda one: bool(one.items) and not _runs_own(one, images))
