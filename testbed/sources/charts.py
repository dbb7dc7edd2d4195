"""Asks Helm what a chart would make."""

import gzip
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from testbed.clients import shell
from testbed.core import objects, secrets
from testbed.core.data import Data, dig, digest, to_json
from testbed.core.errors import Failure, Missing, Refusal
from testbed.sources import cache, chart_files, manifests, randomness, releases

_READS_CLOCK = re.compile(rb"\{\{[^}]*\bnow\b")
# They are 26 hours apart, so even a date differs between them.
_ZONES = ("Etc/GMT+12", "Etc/GMT-14")


def _helm(chart: Path, *words: str | Path, values: Data | None = None, zone: str = "UTC") -> str:
    env = {name: text for name, text in shell.environ().items() if not name.startswith(("HELM_KUBE", "HELM_DEBUG"))}
    try:
        return shell.run("helm", *words, stdin=to_json(values), env=env | {"KUBECONFIG": os.devnull, "TZ": zone})
    except Failure as error:
        if lacking := re.findall(rf"{chart_files.LACKING}<(.+?)>", str(error)):
            raise Missing(lacking) from None
        said = "\n".join(line for line in str(error).splitlines() if "symbolic link in path" not in line)
        raise Refusal(f"Cannot render the chart {_original(chart)}. Check it and its values. {said}") from None


def _original(chart: Path) -> Path:
    return (chart / "Chart.yaml").readlink().parent if (chart / "Chart.yaml").is_symlink() else chart


def _reads_clock(file: Path) -> bool:
    content = file.read_bytes()
    with suppress(OSError, EOFError):
        content = gzip.decompress(content)
    return bool(_READS_CLOCK.search(content))


def _objects(output: str) -> list[Data]:
    _, *pieces = re.split(r"^---\n# Source: (.+)\n", output, flags=re.MULTILINE)
    items = []
    for origin, text in zip(pieces[::2], pieces[1::2], strict=True):
        documents = manifests.parse(text.encode(), origin)
        for one in documents:  # Helm creates what kubectl could not apply
            if dig(one, "metadata.generateName") and not dig(one, "metadata.name"):
                one["metadata"]["name"] = f"{one['metadata']['generateName']}{randomness.MASK}"
        items += manifests.objects_in(documents, origin)
    return items


def _separated(files: str) -> Iterator[str]:
    """Helm 3 puts nothing between the files that it shows, so a top-level key that comes again starts the next."""
    keys: set[str] = set()
    for line in files.splitlines(keepends=True):
        key = line.partition(":")[0] if line[0].isalpha() else ""
        if line.startswith("---") or key in keys:
            yield "---\n" if key else ""
            keys = set()
        keys |= {key} - {""}
        yield line


def _own_kinds(chart: Path, files: dict[str, Path]) -> list[str]:
    """Helm installs crds/ before it renders, so the templates see those kinds."""
    if not any("/crds/" in name or name.endswith(".tgz") for name in files) and chart.is_dir():
        return []
    with suppress(Refusal):  # rendering says what is wrong, and where
        text = "".join(_separated(_helm(chart, "show", "crds", chart)))
        return objects.defined_by(manifests.objects_in(manifests.parse(text.encode(), chart), chart))
    return []


def render(
    chart: Path, release: str, namespace: str, values: Data, kubernetes: str, kinds: list[str]
) -> tuple[str, list[Data]]:
    """The digest of the chart's files, and its objects. `kinds` are the cluster's, each as GROUP/VERSION/KIND."""

    def template() -> list[Data]:
        releases.ensure("helm")
        served = {api for kind in [*kinds, *_own_kinds(chart, files)] for api in (kind, kind.rpartition("/")[0])}
        words = ["template", release, str(chart), f"--namespace={namespace}", f"--kube-version={kubernetes}"]
        words += ["--include-crds", "--skip-tests", "--values=-", *(f"--api-versions={api}" for api in sorted(served))]
        first = _helm(chart, *words, values=values, zone=_ZONES[0])
        if any(map(_reads_clock, files.values())):
            time.sleep(1 - time.time() % 1)
        second = _helm(chart, *words, values=values, zone=_ZONES[1])
        items = _objects(first)
        return items if first == second else list(map(randomness.masked, items, _objects(second)))

    try:
        files = chart_files.files(chart)
        content = digest({name: cache.file_digest(file) for name, file in files.items()})
    except OSError as error:
        raise Refusal(f"Cannot read {error.filename}: {error.strerror}. Mend it, or list it in .helmignore.") from None
    key = ["helm", content, release, namespace, values, kubernetes, kinds]
    given = [json.dumps(one)[1:-1] for one in secrets.named_in(values)]

    def is_private(items: list[Data]) -> bool:
        text = json.dumps(items) if given else ""
        return randomness.holds_secrets(items) or any(one in text or secrets.encoded(one) in text for one in given)

    return content, cache.memo(key, template, is_private)
