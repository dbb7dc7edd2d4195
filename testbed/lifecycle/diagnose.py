"""Gathers the evidence of an environment into one folder, in bounded time and with no Secret's value."""

import json
import shutil
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from pathlib import Path

from testbed import __version__, clusters
from testbed.clients import tools
from testbed.clients.engine import Engine
from testbed.clusters.interface import Cluster
from testbed.core import objects, pods, secrets, yamlfile
from testbed.core.data import Data, dig
from testbed.core.errors import ApiError, Failure
from testbed.core.status import holds
from testbed.objects import inventory
from testbed.objects.session import Session
from testbed.state import files
from testbed.state.environment import Environment

_TOTAL_SECONDS = 60
_CALL_SECONDS = 5
_LOG_LINES = 2000


class _Bundle:
    def __init__(self, folder: Path) -> None:
        self.folder, self.masker, self.deadline = folder, secrets.Masker(), time.monotonic() + _TOTAL_SECONDS

    def write(self, name: str, text: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_text(self.masker.text(text), encoding="utf-8")

    def gather(self, sources: dict[str, Callable[[], str]]) -> None:
        def one(name: str) -> None:
            try:
                text = sources[name]() if time.monotonic() < self.deadline else "(skipped: out of time)"
            except Failure as error:
                text = f"(unavailable: {error})"
            if text:
                self.write(name, text)

        with ThreadPoolExecutor(8) as pool:
            list(pool.map(one, sources))


def _objects(masker: secrets.Masker, items: list[Data]) -> str:
    for item in items:
        item["metadata"].pop("managedFields", None)
    if items[0]["kind"] in ("Secret", "CustomResourceDefinition"):  # even a Secret's annotations may repeat its values
        return yamlfile.dump([{key: item["metadata"].get(key) for key in ("namespace", "name")} for item in items])
    return yamlfile.dump(list(map(masker.item, items)))


def _events(events: list[Data]) -> str:
    def line(event: Data) -> str:
        about = "{kind} {name}".format(**{"kind": "", "name": "", **event["involvedObject"]})
        return f"{event['metadata']['creationTimestamp']} {event.get('type')} {about}: {event.get('message')}\n"

    return "".join(sorted(map(line, events)))


def _listed(bundle: _Bundle, session: Session) -> dict[str, list[Data]]:
    """The objects of each kind, by its file's name. Of an existing cluster, those in the namespaces that we use."""
    kube = session.kube
    places = {*inventory.namespaces(inventory.of_all(session.environment)), session.namespace}

    def of_kind(served: tuple[str, Data]) -> tuple[str, list[Data]]:
        (version, resource), items = served, list[Data]()
        name = ".".join(filter(None, [resource["name"], version.rpartition("/")[0]]))
        try:
            for place in places if session.is_shared and resource["namespaced"] else [""]:
                items += kube.all(version, resource["kind"], place) if time.monotonic() < bundle.deadline else []
        except ApiError as error:
            bundle.write(f"objects/{name}.yaml", f"(unavailable: {error})")
        return name, items

    with ThreadPoolExecutor(8) as pool:
        return dict(pool.map(of_kind, [one for one in kube.served() if one[0] != "events.k8s.io/v1"]))


def _own(session: Session, listed: dict[str, list[Data]]) -> dict[str, list[Data]]:
    """A neighbour's objects, logs and events are not ours to upload."""
    # What a server computes when asked, such as a pod's metrics, has no UID.
    listed = {name: [one for one in items if dig(one, "metadata.uid")] for name, items in listed.items()}
    session.ownership.learn(item for items in listed.values() for item in items)

    def is_own(item: Data) -> bool:
        place = objects.namespace(dig(item, "metadata.namespace", ""))
        return session.owns(item) or session.is_own_namespace(place)

    own = {name: list(filter(is_own, items)) for name, items in listed.items()}
    uids = {item["metadata"]["uid"] for items in own.values() for item in items}
    return own | {
        "events": [one for one in listed.get("events", []) if dig(one, "involvedObject.uid") in uids or is_own(one)]
    }


def _cluster(bundle: _Bundle, cluster: Cluster) -> list[str]:
    """Gathers what the API server knows, and returns what looks wrong."""
    session = replace(cluster.session(), connect=partial(cluster.connect, _CALL_SECONDS))
    kube, listed = session.kube, _listed(bundle, session)
    bundle.masker = secrets.Masker(secrets.within_reach([item for items in listed.values() for item in items]))
    listed = _own(session, listed) if session.is_shared else listed
    all_pods = listed.get("pods", [])
    sources: dict[str, Callable[[], str]] = {"events.txt": partial(_events, listed.pop("events", []))}
    for pod in (pod for pod in all_pods if not dig(pod, "spec.nodeName", "").startswith("kwok-node-")):
        for status in pods.statuses(pod):
            name = "pods/{namespace}/{name}".format(**pod["metadata"]) + f".{status['name']}"
            sources[f"{name}.log"] = partial(kube.logs, pod, status["name"], _LOG_LINES)
            if status["restartCount"]:
                sources[f"{name}.previous.log"] = partial(kube.logs, pod, status["name"], _LOG_LINES, previous=True)
    sources |= {
        f"objects/{name}.yaml": partial(_objects, bundle.masker, items) for name, items in listed.items() if items
    }
    bundle.gather(sources)
    sick = [
        f"node {node['metadata']['name']} is not Ready" for node in listed.get("nodes", []) if not holds(node, "Ready")
    ]
    troubles = (pods.trouble(kube.logs, pod) for pod in all_pods if time.monotonic() < bundle.deadline)
    return sick + [trouble.reason for trouble in troubles if trouble]


def _versions(engine: Engine) -> str:
    found = {name: tools.found_version(name) for name in ("pulumi", "kind", "k3d", "kubectl", "helm")}
    lines = [f"{name} {version}" for name, version in {"testbed": __version__, **found}.items() if version]
    return "\n".join(
        [*lines, engine.run("version", timeout=_CALL_SECONDS, check=False) if shutil.which(engine.program) else ""]
    )


def write(environment: Environment, folder: Path, cause: str = "") -> str:
    """Returns the summary."""
    bundle, cluster, failure = _Bundle(folder), clusters.of(environment), environment.readable_record.failure
    engine = cluster.engine
    findings = [cause] if cause else [f"{failure.step}: {failure.message}"] if failure else []
    try:
        containers = cluster.containers(_CALL_SECONDS)
    except Failure as error:
        containers = {}
        findings.append(str(error))
    findings += [f"container {name} is {state}" for name, state in containers.items() if state != "running"]
    try:
        findings += _cluster(bundle, cluster)
    except Failure as error:
        findings.append(str(error) if containers or cluster.is_shared else "The cluster has no containers.")

    sources: dict[str, Callable[[], str]] = {"versions.txt": partial(_versions, engine)}
    for name in containers:
        journal = ["exec", name, "journalctl", "--no-pager", f"--lines={_LOG_LINES}"]
        sources[f"nodes/{name}.journal.log"] = partial(engine.run, *journal, timeout=_CALL_SECONDS)
        sources[f"nodes/{name}.log"] = partial(engine.logs, name, _LOG_LINES, timeout=_CALL_SECONDS)
    bundle.deadline += 3 * _CALL_SECONDS
    bundle.gather(sources)
    bundle.write(
        "timings.json",
        json.dumps((files.read(environment.folder / "timeline.json", Data) or {}).get("steps", []), indent=1),
    )
    listing = "".join(f"- {finding}\n" for finding in findings[:10] or ["Nothing looks wrong in the cluster."])
    summary = bundle.masker.text(f"Likely cause in {environment.stack}, most likely first:\n{listing}")
    bundle.write("SUMMARY.txt", summary)
    return summary
