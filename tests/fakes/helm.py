"""Helm 3 on the fake API server. Like the real one, it writes and deletes by name, and post-renders no hook."""

import base64
import gzip
import json
from copy import deepcopy

import yaml

from testbed.clients.helm import post_render
from testbed.core import objects
from testbed.core.data import dig, merged
from testbed.core.errors import Failure
from tests.fakes.api import Refused

_NAME, _NAMESPACE = "meta.helm.sh/release-name", "meta.helm.sh/release-namespace"


def _annotations(item):
    return dig(item, "metadata.annotations", {})


def _record(secret):
    return json.loads(gzip.decompress(base64.b64decode(base64.b64decode(secret["data"]["release"]))))


def _parsed(text):
    return [one for one in yaml.safe_load_all(text) if one]


class Helm:
    def __init__(self, api):
        self.api = api
        # What each chart renders, by its folder.
        self.charts = {}
        # Whether the next install ends after its hooks, as if it were killed.
        self.is_cut_off = False

    def run(self, _, verb, *words, env=None, **options):
        """Stands in for `shell.run`."""
        flags = dict(str(word).partition("=")[::2] for word in words if str(word).startswith("--"))
        if verb == "version":
            return "v3.19.0"
        try:
            if verb == "uninstall":
                return self.uninstall(
                    words[0], flags["--namespace"], "--no-hooks" not in flags, "--keep-history" in flags
                )
            items = [one for one in self.charts[words[1]] if not (objects.hooks(one) and "--no-hooks" in flags)]
            labels = dict([flags["--labels"].split("=")]) if "--labels" in flags else {}
            plain = yaml.safe_dump_all(one for one in items if not objects.hooks(one))
            manifest = post_render(plain.encode(), env) if "--post-renderer" in flags else plain
            hooks = list(filter(objects.hooks, items))
            if "--dry-run" in flags:
                return json.dumps({"manifest": manifest, "hooks": [{"manifest": json.dumps(one)} for one in hooks]})
            items = [*_parsed(manifest), *hooks]
            return self.upgrade(words[0], flags["--namespace"], items, labels)
        except Refused as error:
            raise Failure(f"`helm {verb}` failed with status 1:\n  {error}") from None

    def _revisions(self, name, namespace):
        found = [one for one in self.api.all("Secret") if dig(one, "metadata.labels.name") == name]
        found = [one for one in found if one["metadata"]["namespace"] == namespace]
        return sorted(found, key=lambda one: int(one["metadata"]["labels"]["version"]))

    def _label(self, secret, status):
        """Helm writes the whole Secret, and so drops its annotations."""
        self.api.change(secret, {"metadata": {"labels": {"status": status}, "annotations": None}}, "Helm")

    def _run_hooks(self, hooks, event):
        for hook in (one for one in hooks if event in objects.hooks(one)):
            self.api.discard(hook)
            self.api.create(hook, "helm")

    def upgrade(self, name, namespace, items, labels=None):
        items = objects.place_in(deepcopy(items), namespace)
        hooks, manifest = [one for one in items if objects.hooks(one)], [one for one in items if not objects.hooks(one)]
        marks = {
            "labels": {"app.kubernetes.io/managed-by": "Helm"},
            "annotations": {_NAME: name, _NAMESPACE: namespace},
        }
        revisions = self._revisions(name, namespace)
        before = {objects.key(one): one for last in revisions[-1:] for one in _parsed(_record(last)["manifest"])}
        for item in (item for item in manifest if objects.key(item) not in before):
            if (live := self.api.find(item)) and not marks["annotations"].items() <= _annotations(live).items():
                raise Refused(409, f"{objects.title(item)} exists and cannot be imported into the current release")

        record = {"manifest": yaml.safe_dump_all(manifest), "hooks": [{"manifest": json.dumps(one)} for one in hooks]}
        packed = base64.b64encode(base64.b64encode(gzip.compress(json.dumps(record).encode()))).decode()
        inherited = revisions[-1]["metadata"]["labels"] if revisions else {}
        version, event = int(inherited.get("version", 0)) + 1, "upgrade" if revisions else "install"
        own = inherited | (labels or {}) | {"owner": "helm", "name": name, "version": str(version)}
        secret = objects.make(
            "v1", "Secret", f"sh.helm.release.v1.{name}.v{version}", namespace, data={"release": packed}
        )
        self.api.create(merged(secret, {"metadata": {"labels": own | {"status": f"pending-{event}"}}}), "Helm")
        self._run_hooks(hooks, f"pre-{event}")
        if self.is_cut_off:
            self.is_cut_off = False
            raise Refused(0, "killed")
        for item in manifest:
            whole, old = merged(item, {"metadata": marks}), before.pop(objects.key(item), {})
            dropped = {"labels": dict.fromkeys(dig(old, "metadata.labels", {}))}
            if self.api.find(item):
                self.api.change(item, merged({"metadata": dropped}, whole), "helm")
            else:
                self.api.create(whole, "helm")
        for item in before.values():
            if _annotations(self.api.find(item)).get("helm.sh/resource-policy") != "keep":
                self.api.discard(item)
        self._run_hooks(hooks, f"post-{event}")
        for revision in revisions:
            self._label(revision, "superseded")
        self._label(secret, "deployed")

    def uninstall(self, name, namespace, with_hooks=True, keep_history=False):
        if not (revisions := self._revisions(name, namespace)):
            raise Refused(404, "release: not found")
        record = _record(revisions[-1])
        hooks = [json.loads(one["manifest"]) for one in record["hooks"] if with_hooks]
        self._run_hooks(hooks, "pre-delete")
        for item in _parsed(record["manifest"]):
            if _annotations(item).get("helm.sh/resource-policy") != "keep":
                self.api.discard(item)
        self._run_hooks(hooks, "post-delete")
        if self.api.find(revisions[-1]):
            self._label(revisions[-1], "uninstalled")
        for revision in [] if keep_history else revisions:
            self.api.discard(revision)
