"""Helm's releases: what it has recorded in a cluster, and the commands that install and uninstall one."""

import base64
import gzip
import json
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from testbed.clients import shell
from testbed.core import built_images, labels, objects, patching, repeats, yamlfile
from testbed.core.data import Data, dig, to_json

if TYPE_CHECKING:
    from testbed.clients.kube import Kube

# What the post-renderer is told.
_ORDER = "HELM_TESTBED_ORDER"
_NAME, _NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"


@dataclass(frozen=True)
class Revision:
    """A release as Helm stores it, or would."""

    stored: Data
    objects: list[Data]
    hooks: list[Data]

    @classmethod
    def of(cls, kube: "Kube", stored: Data, namespace: str) -> "Revision":
        hooks = "\n---\n".join(one["manifest"] for one in stored.get("hooks") or [])
        return cls(stored, *(_named(kube, text, namespace) for text in (stored.get("manifest", ""), hooks)))

    @classmethod
    def read(cls, kube: "Kube", secret: Data) -> "Revision":
        packed = dig(secret if "data" in secret else kube.refresh(secret), "data.release")
        stored = json.loads(gzip.decompress(base64.b64decode(base64.b64decode(packed)))) if packed else {}
        return cls.of(kube, stored, secret["metadata"]["namespace"])

    def withhold(self, kube: "Kube", secret: Data, keys: set[str]) -> None:
        """Helm deletes by name all that its record lists, so what must stay is taken out of the record."""
        if keys.isdisjoint(map(objects.key, [*self.objects, *self.hooks])):
            return
        place = secret["metadata"]["namespace"]
        hooks = [
            one
            for one in self.stored.get("hooks") or []
            if keys.isdisjoint(map(objects.key, _named(kube, one["manifest"], place)))
        ]
        manifest = _joined(one for one in self.objects if objects.key(one) not in keys)
        text = json.dumps(self.stored | {"manifest": manifest, "hooks": hooks})
        kube.amend(
            secret, {}, data={"release": base64.b64encode(base64.b64encode(gzip.compress(text.encode()))).decode()}
        )


@dataclass(frozen=True)
class Release:
    name: str
    namespace: str

    @classmethod
    def of_revision(cls, secret: Data) -> "Release":
        return cls(labels.label(secret, "name"), secret["metadata"]["namespace"])

    @classmethod
    def of_object(cls, live: Data) -> "Release":
        return cls(labels.annotation(live, _NAME), labels.annotation(live, _NAMESPACE))

    def __str__(self) -> str:
        return f"the Helm release {self.namespace}/{self.name}"

    def revisions(self, kube: "Kube", brief: bool = False) -> list[Data]:
        """Helm keeps each in a Secret. The newest comes last."""
        found = kube.all("v1", "Secret", self.namespace, f"owner=helm,name={self.name}", brief)
        return sorted(filter(labels.is_revision, found), key=lambda secret: int(labels.label(secret, "version")))

    def metadata(self) -> Data:
        """The metadata by which Helm knows an object for this release's."""
        annotations = {_NAME: self.name, _NAMESPACE: self.namespace}
        return {"labels": {"app.kubernetes.io/managed-by": "Helm"}, "annotations": annotations}

    def _flags(self, kubeconfig: Path, timeout: int) -> list[str]:
        return [f"--namespace={self.namespace}", f"--kubeconfig={kubeconfig}", f"--timeout={timeout}s"]

    def install(self, chart: Data, kubeconfig: Path, timeout: int, environment_id: str, *more: str) -> str:
        """Installs or upgrades. It leaves the chart's crds/ to the caller, because Helm never upgrades them."""
        is_helm_4 = not shell.run("helm", "version", "--short").startswith("v3")
        flags = [*self._flags(kubeconfig, timeout), *more, f"--labels={labels.ENVIRONMENT}={environment_id}"]
        flags += ["--install", "--skip-crds", "--reset-values", "--history-max=3", "--values=-"]
        flags += ["--server-side=false"] if is_helm_4 else []  # or each field that another owns would be a conflict
        flags += [] if chart["has_hooks"] else ["--no-hooks"]
        order = {"built": chart["built"], "edits": chart["edits"], "id": environment_id, "namespace": self.namespace}
        with TemporaryDirectory() as scratch:
            renderer, variables = _post_renderer(is_helm_4, Path(scratch))
            Path(scratch, "order").write_text(json.dumps(order))  # it may be too long for a variable
            env = _environ() | variables | {_ORDER: f"{scratch}/order", "KUBECACHEDIR": scratch}
            command = ["helm", "upgrade", self.name, chart["folder"], *flags, *renderer]
            return shell.run(*command, stdin=to_json(chart["values"]), env=env, cwd=Path(scratch))

    def uninstall(self, kubeconfig: Path, timeout: int) -> None:
        """Its revisions stay, for the caller to delete by their UIDs."""
        shell.run("helm", "uninstall", self.name, "--keep-history", *self._flags(kubeconfig, timeout), env=_environ())


def state(secret: Data) -> str:
    return labels.label(secret, "status")


def _named(kube: "Kube", text: str, namespace: str) -> list[Data]:
    items = [item for one in yamlfile.documents(text, "Helm's records") for item in _items(one)]
    named = [item for item in items if dig(item, "metadata.name")]  # a hook may have only a generateName
    kube.scope(named, namespace)
    return named


def _joined(items: Iterable[Data]) -> str:
    return "".join(f"---\n{yamlfile.dump(one)}" for one in items)


def _items(document: Data) -> list[Data]:
    return (
        [item for inner in document["items"] or [] for item in _items(inner)]
        if document["kind"].endswith("List") and "items" in document
        else [document]
    )


def _environ() -> dict[str, str]:
    """Variables such as HELM_KUBECONTEXT and HELM_DRIVER would send it elsewhere."""
    return {name: text for name, text in shell.environ().items() if not name.startswith(("HELM_KUBE", "HELM_DRIVER"))}


def _post_renderer(is_helm_4: bool, scratch: Path) -> tuple[list[str], dict[str, str]]:
    """Helm 3 takes any program for one, and Helm 4 only a plugin."""
    if not is_helm_4:
        return [f"--post-renderer={sys.executable}", *(f"--post-renderer-args={word}" for word in ("-m", __name__))], {}
    run = {"platformCommand": [{"command": "env", "args": ["$HELM_PYTHON", "-m", __name__]}]}
    plugin = {"apiVersion": "v1", "type": "postrenderer/v1", "name": "testbed", "version": "1.0.0"}
    (scratch / "plugin").mkdir()
    (scratch / "plugin/plugin.yaml").write_text(json.dumps(plugin | {"runtime": "subprocess", "runtimeConfig": run}))
    # Helm reads the folder's name as a pattern, so it runs there.
    return ["--post-renderer=testbed"], {"HELM_PLUGINS": ".", "HELM_PYTHON": sys.executable}


def post_render(manifest: bytes, variables: dict[str, str]) -> str:
    """Puts the built images and the plan's edits in, and gives each object the environment's ID."""
    order, documents = json.loads(Path(variables[_ORDER]).read_bytes()), yamlfile.documents(manifest, "Helm's output")
    items = [item for one in documents for item in _items(one)]
    built_images.put_in(items, order["built"])
    kept = []
    for item in items:
        item["metadata"] = item.get("metadata") or {}
        places = {"", item["metadata"].get("namespace") or order["namespace"]}  # its kind may have none
        keys = ("/".join([objects.group(item), item["kind"], one, str(item["metadata"].get("name"))]) for one in places)
        if (edits := [edit for key in keys for edit in order["edits"].get(key, [])])[-1:] == patching.DROP:
            continue
        kept.append(item)
        repeats.fold(item)
        patching.apply(item, edits)
        item.update(objects.without_ttl(item))
        metadata = item["metadata"]
        placed = item | {"metadata": metadata | {"namespace": metadata.get("namespace") or order["namespace"]}}
        metadata |= {name: (metadata.get(name) or {}) | one for name, one in labels.of(placed, order["id"]).items()}
    return _joined(kept)


if __name__ == "__main__":
    sys.stdout.buffer.write(post_render(sys.stdin.buffer.read(), shell.environ()).encode())
