"""An environment as `up` leaves it, and the objects that the tests declare."""

import json

from testbed import clusters
from testbed.clients.engine import Engine
from testbed.clients.helm import Release
from testbed.clusters import access
from testbed.core.data import digest, merged
from testbed.core.objects import make
from testbed.lifecycle import health, last_up
from testbed.objects import admission, baseline, inventory
from testbed.state.environment import Environment, new_id
from testbed.state.records import Layout, Location, Made, Phase
from testbed.steps.context import Step
from testbed.steps.install import Install
from testbed.steps.prune import Prune
from testbed.steps.task import Task
from testbed.steps.waits import Current

IDENTITY = {"cluster shape": "one node", "scheduler": "default"}
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
TIMEOUT = 120


def claimed(name, **fields):
    (environment := Environment.named(name)).begin()
    environment.pulse.mkdir()
    with environment.changing() as record:
        for field, value in {"id": new_id(), "generation": "first", "identity": IDENTITY, **fields}.items():
            setattr(record, field, value)
    environment.enter(Phase.INSTALLING)
    return environment


def recorded(name, engine):
    """What the steps that claim a name and make a cluster leave, but for the lease."""
    nodes = [engine.add_node(Environment.named(name).cluster)]
    environment = claimed(name, layout=Layout(nodes, nodes, nodes), made=Made(nodes))
    environment.keep(Engine("docker", {}))
    return environment


class Chart(list):
    """What a part's chart renders. Its release has the part's name."""


class World:
    def __init__(self, name, engine, api, kubeconfig, helm):
        self.environment, self.helm = recorded(name, engine), helm
        self.cluster, [self.node] = clusters.of(self.environment), self.environment.record.layout.nodes
        self.environment.kubeconfig.write_text(json.dumps(kubeconfig))
        api.create(make("v1", "Node", self.node, spec={}, status=READY), "kubelet")

    def run(self, *tasks, part="web", timeout=TIMEOUT):
        """As one step, which gets its tasks as JSON."""
        step = Step(self.cluster, "first", timeout, part)
        for task in tasks:
            Task.decoded(json.loads(json.dumps(task.encoded()))).run(step)

    def start(self, *parts):
        last_up.note_start(self.cluster, self.environment.record.id, last_up.Tokens("first", "first"), "its urn")
        with self.environment.changing() as record:
            record.parts = list(parts)

    def up(self, **parts):
        """The parts' objects, in the order in which Pulumi runs their steps."""
        self.start(*parts)
        for name, items in parts.items():
            self.run(self._install(name, items), Current(), part=name)
        last_up.note_success(self.cluster, [])
        for held in inventory.of_all(self.environment):
            self.run(Prune(), part=held.part)

    def take_baseline(self):
        """As the last step of a first `up` does."""
        with self.environment.changing() as record:
            record.windows = [(0, 2**32)]
        baseline.extend(self.cluster.session())
        with self.environment.changing() as record:
            record.windows = []

    def _install(self, name, items):
        if not isinstance(items, Chart):
            return Install(items, None)
        self.helm.charts[name] = items
        chart = {"release": name, "namespace": "default", "folder": name, "digest": digest(items), "rendered": items}
        return Install([], chart | {"values": {}, "built": {}, "edits": {}, "has_hooks": True})

    def findings(self):
        return [one.text for one in health.findings(self.cluster)]

    def examine(self, **changes):
        return last_up.examine(self.cluster, IDENTITY | changes, is_preview=False)


class Guest(World):
    """An environment in an existing cluster."""

    def __init__(self, name, api, kubeconfig, helm):
        location = Location(str(kubeconfig), "fake", uid(api.get("Namespace", "kube-system")))
        self.environment, self.helm = claimed(name, driver="existing", location=location), helm
        self.cluster = clusters.of(self.environment, Engine("docker", {}))
        access.write_kubeconfig(self.environment, location)

    def admit(self, **parts):
        releases = [Release(name, "default") for name, items in parts.items() if isinstance(items, Chart)]
        admission.admit(self.cluster.session(), [item for items in parts.values() for item in items], releases)

    def down(self, purge=False):
        """Returns what it said."""
        said = []
        clusters.of(self.environment).remove(said.append, purge)
        return "\n".join(said)


def as_older(world, number, **records):
    """Puts an older format's records in the place of the present one."""
    folder = world.environment.folder
    (folder / "phase").unlink()
    nodes = world.environment.record.layout.nodes
    records = {"claim": {"nodes": nodes}, "cluster": {"containers": nodes}} | records
    for name, content in records.items():
        stored = {"format": number, **({} if name == "existing" else {"generation": "first"}), **content}
        (folder / f"{name.replace('_', '-')}.json").write_text(json.dumps(stored))


def as_format_1(world, identity, titles=()):
    last_up = {"epoch": "first", "identity": identity, "surroundings": {}}
    as_older(world, 1, last_up=last_up, made={"objects": list(titles)})


def namespace(name):
    return make("v1", "Namespace", name)


def config(name="settings", place="default", **data):
    return make("v1", "ConfigMap", name, place, data=data or {"colour": "red"})


def pod_spec(image="fine", reads="", **more):
    sources = {"envFrom": [{"configMapRef": {"name": reads}}]} if reads else {}
    return {"containers": [{"name": "main", "image": image, **sources}], **more}


def pod(name, image="fine", **more):
    return make("v1", "Pod", name, "default", spec=pod_spec(image, restartPolicy="Never", **more))


def deployment(name="web", image="fine", reads="", app=None, **more):
    labels = {"app": app or name}
    template = {"metadata": {"labels": labels}, "spec": pod_spec(image, reads)}
    spec = {"selector": {"matchLabels": labels}, "template": template, **more}
    return make("apps/v1", "Deployment", name, "default", spec=spec)


def job(name="migrate", image="fine", reads=""):
    template = {"spec": pod_spec(image, reads, restartPolicy="Never")}
    return make("batch/v1", "Job", name, "default", spec={"template": template})


def hook(item, event):
    return merged(item, {"metadata": {"annotations": {"helm.sh/hook": event}}})


def stateful_set(size="1Gi", **more):
    claims = [{"metadata": {"name": "data"}, "spec": {"size": size}}]
    spec = {"replicas": 0, "template": {"spec": pod_spec()}, "volumeClaimTemplates": claims, **more}
    return make("apps/v1", "StatefulSet", "db", "default", spec=spec)


def crd(scope="Namespaced", group="example.com"):
    versions = [{"name": name, "served": True} for name in ("v1", "v2")]
    spec = {"group": group, "scope": scope, "names": {"kind": "Widget", "plural": "widgets"}, "versions": versions}
    return make("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"widgets.{group}", spec=spec)


def widget(name="one", version="v1", group="example.com", **more):
    return make(f"{group}/{version}", "Widget", name, "default", **{"spec": {"size": 1}} | more)


def webhook(resource, service="web"):
    hook = {"name": "check", "rules": [{"resources": [resource]}], "clientConfig": {"service": {"name": service}}}
    return make("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "check", webhooks=[hook])


def uid(item):
    return item["metadata"]["uid"]


def names(items):
    return sorted(item["metadata"]["name"] for item in items)
