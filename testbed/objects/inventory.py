"""What each part has in the cluster. Drift and pruning go by it; whether an object is ours, it does not decide."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from testbed.core import edits, labels, objects
from testbed.core.data import Data, dig
from testbed.core.errors import ApiError
from testbed.state import files
from testbed.state.environment import Environment
from testbed.state.records import FORMAT, Entry, Inventory

if TYPE_CHECKING:
    from testbed.clients.kube import Kube

_CONTENTS = ("data", "stringData", "binaryData")


def _path(environment: Environment, part: str) -> Path:
    return environment.folder / f"part-{part}.json"


def of(environment: Environment, part: str) -> Inventory:
    found = files.read(_path(environment, part), Inventory) or Inventory()
    found.part, found.format = part, FORMAT
    return found


def of_all(environment: Environment) -> list[Inventory]:
    return [of(environment, path.stem.removeprefix("part-")) for path in sorted(environment.folder.glob("part-*.json"))]


def save(environment: Environment, held: Inventory) -> None:
    with suppress(FileNotFoundError):  # the environment has been removed
        files.write(_path(environment, held.part), held)


def forget(environment: Environment, held: Inventory) -> None:
    _path(environment, held.part).unlink(missing_ok=True)


def declare(held: Inventory, item: Data, by_helm: bool = False) -> Entry:
    """Returns its entry, with what was known of it before."""
    key = objects.key(item)
    entry = held.objects.setdefault(key, held.former.pop(key, Entry("")))
    entry.api_version, entry.is_charted = item["apiVersion"], by_helm
    entry.runs_pods = objects.is_workload(item) and dig(item, "spec.replicas") != 0
    entry.is_balancer = objects.is_a(item, "", "Service") and dig(item, "spec.type") == "LoadBalancer"
    # One that is declared empty is for a controller to fill.
    entry.is_read = objects.is_a(item, "", "ConfigMap", "Secret") and any(map(item.get, _CONTENTS))
    is_kept = by_helm and labels.annotation(item, "helm.sh/resource-policy") == "keep"
    entry.outlives_part = is_kept or objects.is_a(item, "", "Namespace")
    return entry


def keep_only(held: Inventory, items: Iterable[Data]) -> None:
    for key in set(held.objects) - set(map(objects.key, items)):
        held.former[key] = held.objects.pop(key)


def settle(entry: Entry, live: Data) -> None:
    """Later edits are told from this."""
    entry.fields, entry.hands = edits.settled(live)


def everything(inventories: Iterable[Inventory]) -> dict[str, Entry]:
    return {key: entry for one in inventories for key, entry in (one.watched | one.objects).items()}


def made(inventories: Iterable[Inventory]) -> set[str]:
    """The UIDs of what the parts have made."""
    entries = [entry for one in inventories for entry in (one.former | one.objects).values()]
    return {entry.uid for entry in entries if entry.uid and not entry.is_adopted}


def namespaces(inventories: Iterable[Inventory]) -> set[str]:
    """Those that the parts declare or have objects in."""
    keys = [key.split("/", 3) for one in inventories for key in one.former | one.watched | one.objects | one.hooks]
    places = {name if kind == "Namespace" else place for _, kind, place, name in keys}
    return (places | {one.release.namespace for one in inventories}) - {""}


def entries(items: Iterable[Data]) -> dict[str, Entry]:
    return {objects.key(item): Entry(item["apiVersion"]) for item in items}


def live(kube: "Kube", wanted: Mapping[str, Entry], brief: bool = True) -> dict[str, Data]:
    """Those of the objects that exist, by key. When brief, all but workloads come with their metadata alone."""
    places: dict[tuple[str, str], set[str]] = {}
    for key, entry in wanted.items():
        _, kind, namespace, _ = key.split("/", 3)
        places.setdefault((entry.api_version, kind), set()).add(namespace)

    def listing(kind: tuple[str, str]) -> list[Data]:
        is_brief = brief and not objects.is_workload(objects.make(*kind, ""))
        try:
            return [item for place in places[kind] for item in kube.all(*kind, place, brief=is_brief)]
        except ApiError as error:
            if error.code == 403 and kind == ("v1", "Namespace"):  # its admin may read one, but list none
                return [
                    one
                    for key in wanted
                    if key.startswith("/Namespace/") and (one := kube.find(objects.named_by(key, "v1")))
                ]
            if error.code != 404:  # its CRD is gone
                raise
            return []

    with ThreadPoolExecutor(4) as pool:
        found = {objects.key(item): item for items in pool.map(listing, places) for item in items}
    return {key: item for key, item in found.items() if key in wanted}


def pods(kube: "Kube", inventories: Iterable[Inventory]) -> list[Data]:
    """The pods that the parts' own workloads run."""
    running = {key: entry for key, entry in everything(inventories).items() if entry.runs_pods}
    return kube.pods_of(list(live(kube, running).values()))
