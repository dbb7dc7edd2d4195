"""An environment as `up` leaves it, and the objects that the tests declare."""

import json

from testbed.clients.engine import Engine
from testbed.clients.helm import Release
from testbed.core.data import digest
from testbed.core.objects import make
from testbed.environment import drift, last_up
from testbed.environment.existing import access, admission, vacate
from testbed.environment.holdings import Holding
from testbed.environment.records import Environment
from testbed.steps.context import Step
from testbed.steps.install import Install
from testbed.steps.prune import Prune
from testbed.steps.task import Task
from testbed.steps.waits import Current

IDENTITY = {"cluster shape": "one node", "scheduler": "default"}
READY = {"conditions": [{"type": "Ready", "status": "True"}]}
TIMEOUT = 120


def recorded(name, engine):
    """What the steps that claim a name and make a cluster leave, but for the lease."""
    environment = Environment.named(name)
    nodes = [engine.add_node(environment.cluster)]
    environment.keep(Engine("docker", {}))
    layout = {"driver": "kind", "nodes": nodes, "hosts": nodes, "takers": nodes}
    environment.write("claim", {"generation": "first", "stack": name, **layout})
    environment.write("cluster", {"generation": "first", "containers": nodes, "gpus": {}})
    return environment


class Chart(list):
    """What a part's chart renders. Its release has the part's name."""


class World:
    def __init__(self, name, engine, api, kubeconfig, helm):
        self.environment, self.helm = recorded(name, engine), helm
        self.engine, [self.node] = self.environment.engine(), self.environment.read("claim")["nodes"]
        self.environment.kubeconfig.write_text(json.dumps(kubeconfig))
        api.create(make("v1", "Node", self.node, spec={}, status=READY), "kubelet")

    def run(self, *tasks, part="web", timeout=TIMEOUT):
        """As one step, which gets its tasks as JSON."""
        step = Step(self.environment, self.engine, "first", timeout, part)
        for task in tasks:
            Task.decoded(json.loads(json.dumps(task.encoded()))).run(step)

    def up(self, **parts):
        """The parts' objects, in the order in which Pulumi runs their steps."""
        last_up.note_start(self.environment, last_up.Tokens("first", "first"), IDENTITY, "its urn")
        self.environment.write("declared", {"parts": list(parts)})
        for name, items in parts.items():
            self.run(self._install(name, items), Current(), part=name)
        last_up.note_success(self.environment, self.engine, [])
        for holding in Holding.all(self.environment):
            self.run(Prune(), part=holding.part)

    def _install(self, name, items):
        if not isinstance(items, Chart):
            return Install([self.own(item) for item in items], None)
        self.helm.charts[name] = items
        chart = {"release": name, "namespace": "default", "folder": name, "digest": digest(items), "rendered": items}
        return Install([], chart | {"values": {}, "built": {}, "has_hooks": True})

    def own(self, item):
        return Step(self.environment, self.engine, "first", TIMEOUT).own(item)

    def findings(self):
        return [one.text for one in drift.findings(self.environment, self.engine)]

    def examine(self, **changes):
        return last_up.examine(self.environment, self.engine, IDENTITY | changes, is_preview=False)


class Guest(World):
    """An environment in an existing cluster."""

    def __init__(self, name, api, kubeconfig, helm):
        self.environment, self.engine, self.helm = Environment.named(name), Engine("docker", {}), helm
        self.located = {
            "kubeconfig": str(kubeconfig),
            "context": "fake",
            "uid": uid(api.get("Namespace", "kube-system")),
        }
        access.record(self.environment, self.located)
        self.environment.write("claim", {"generation": "first", "stack": name, "nodes": [], "hosts": []})

    def admit(self, **parts):
        releases = [Release(name, "default") for name, items in parts.items() if isinstance(items, Chart)]
        items = [item for items in parts.values() for item in items]
        admission.admit(self.environment.kube(), self.environment, items, releases)

    def down(self):
        vacate.vacate(self.environment)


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


def crd(scope="Namespaced", group="example.com"):
    versions = [{"name": name, "served": True} for name in ("v1", "v2")]
    spec = {"group": group, "scope": scope, "names": {"kind": "Widget"}, "versions": versions}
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
