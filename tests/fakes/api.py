"""An API server: discovery, UIDs, preconditions, namespaces, CRDs, immutable fields, finalizers and webhooks."""

import json
import re
import threading
import time
import uuid
from copy import deepcopy
from itertools import count
from urllib.parse import parse_qsl, unquote, urlsplit

from testbed.core.data import dig
from tests.fakes import fields

_BUILT_IN = {
    "v1": "ConfigMap Event Pod Secret Service ServiceAccount PersistentVolumeClaim *Namespace *Node *PersistentVolume",
    "apps/v1": "Deployment ReplicaSet StatefulSet DaemonSet",
    "batch/v1": "Job",
    "coordination.k8s.io/v1": "Lease",
    "rbac.authorization.k8s.io/v1": "*ClusterRole *ClusterRoleBinding Role RoleBinding",
    "storage.k8s.io/v1": "*StorageClass",
    "scheduling.k8s.io/v1": "*PriorityClass",
    "apiextensions.k8s.io/v1": "*CustomResourceDefinition",
    "admissionregistration.k8s.io/v1": "*MutatingWebhookConfiguration *ValidatingWebhookConfiguration",
}  # a star marks a kind that has no namespace
_IMMUTABLE = {
    "Deployment": "spec.selector",
    "Job": "spec.template",
    "StatefulSet": "spec.volumeClaimTemplates",
    "Pod": "spec.containers",
    "PersistentVolumeClaim": "spec.storageClassName",
}
_PRECONDITIONS = ("uid", "resourceVersion")
_VERBS = ["create", "delete", "get", "list", "patch", "update"]
_PATH = re.compile(
    r"/(?:api/(?=v1)|apis/(?=[^/]+/v))(?P<version>(?:[^/]+/)??v\d\w*)"
    r"(?:/namespaces/(?P<namespace>[^/]+)(?!/finalize)(?=/))?(?:/(?P<plural>[^/]+))?(?:/(?P<name>[^/]+))?(?:/(?P<sub>.+))?"
)


class Refused(Exception):
    def __init__(self, code, message):
        super().__init__(message)
        self.code = code


def _key(item):
    metadata = item["metadata"]
    return item["apiVersion"].rpartition("/")[0], item["kind"], metadata.get("namespace", ""), metadata["name"]


def _merge_patched(value, patch):
    if not isinstance(patch, dict):
        return patch
    value = value if isinstance(value, dict) else {}
    merged = value | {name: _merge_patched(value.get(name), one) for name, one in patch.items()}
    return {name: one for name, one in merged.items() if one is not None}


def _selects(selector, item):
    terms = [re.fullmatch(r"([^!=]+)(!?)=(.*)", term).groups() for term in selector.split(",") if term]
    return all((dig(item, "metadata.labels", {}).get(name) == value) != bool(no) for name, no, value in terms)


def is_ready(pod):
    return {"type": "Ready", "status": "True"} in dig(pod, "status.conditions", [])


class ApiServer:
    def __init__(self):
        self.objects, self.lock, self._versions = {}, threading.RLock(), count(1)
        # The method and the `Kind/name` of each change that a client has made.
        self.writes = []
        # Functions of this server, which run after each change. One that changes nothing more is done.
        self.controllers = []
        self.is_down = False
        # The plural of each kind that the client may not touch.
        self.forbidden = set()
        # The garbage collector does nothing about a kind of owner that it has not learnt of yet.
        self.collects_garbage = True
        for name in ("default", "kube-system", "kube-public"):
            self.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}, "kube-apiserver")

    def all(self, kind):
        return [item for item in list(self.objects.values()) if item["kind"] == kind]

    def get(self, kind, name):
        return next((item for item in self.all(kind) if item["metadata"]["name"] == name), None)

    def create(self, item, manager="kubectl-create"):
        with self.lock:
            item = deepcopy(item)
            item["metadata"].pop("uid", None)
            return self._reconciled(self._store({}, fields.updated({}, item, manager)))

    def find(self, item):
        return self.objects.get(_key(item))

    def discard(self, item):
        with self.lock:
            if live := self.find(item):
                self._reconciled(self.remove(live))

    def edit(self, kind, name, patch, manager="kubectl-edit"):
        self.change(self.get(kind, name), patch, manager)

    def change(self, item, patch, manager="kubectl-edit"):
        with self.lock:
            old = self.find(item)
            self._reconciled(self._store(old, fields.updated(old, _merge_patched(deepcopy(old), patch), manager)))

    def delete(self, kind, name):
        with self.lock:
            self._reconciled(self.remove(self.get(kind, name)))

    def remove(self, item):
        item["metadata"].setdefault("deletionTimestamp", self.now())
        item["metadata"]["resourceVersion"] = str(next(self._versions))
        contents = [one for one in self.objects.values() if self._holds(item, one)]
        for one in contents:
            self.remove(one)
        if not (item["metadata"].get("finalizers") or any(_key(one) in self.objects for one in contents)):
            self.objects.pop(_key(item), None)

    @staticmethod
    def now():
        return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time()))

    @staticmethod
    def _holds(holder, item):
        if holder["kind"] == "CustomResourceDefinition":
            return _key(item)[:2] == (holder["spec"]["group"], holder["spec"]["names"]["kind"])
        return holder["kind"] == "Namespace" and _key(item)[2] == holder["metadata"]["name"]

    def _reconciled(self, result=None):
        before = None
        while before != set(self.objects):
            before, uids = set(self.objects), {item["metadata"]["uid"] for item in self.objects.values()}
            for item in list(self.objects.values()):
                is_orphan = any(one["uid"] not in uids for one in dig(item, "metadata.ownerReferences", []))
                if (is_orphan and self.collects_garbage) or dig(item, "metadata.deletionTimestamp"):
                    self.remove(item)
            for controller in self.controllers:
                controller(self)
        return result

    def _kinds(self):
        """Whether each API version and kind has a namespace."""
        kinds = {
            (version, one.strip("*")): "*" not in one for version, text in _BUILT_IN.items() for one in text.split()
        }
        for spec in (crd["spec"] for crd in self.all("CustomResourceDefinition")):
            for version in spec["versions"]:
                kinds[f"{spec['group']}/{version['name']}", spec["names"]["kind"]] = spec["scope"] == "Namespaced"
        return kinds

    def _admit(self, item):
        """A webhook fails closed while its Service has no ready pod."""
        for hook in (one for found in self.all("ValidatingWebhookConfiguration") for one in found["webhooks"]):
            app = hook["clientConfig"]["service"]["name"]
            serving = [pod for pod in self.all("Pod") if _selects(f"app={app}", pod) and is_ready(pod)]
            if item["kind"].lower() + "s" in hook["rules"][0]["resources"] and not serving:
                raise Refused(500, f'Internal error occurred: failed calling webhook "{hook["name"]}"')

    def _store(self, old, new, dry_run=False, subresource=""):
        metadata, (_, kind, namespace, name) = new["metadata"], _key(new)
        place = self.get("Namespace", namespace) if namespace else {}
        if place is None:
            raise Refused(404, f'namespaces "{namespace}" not found')
        if not old and dig(place, "metadata.deletionTimestamp"):
            raise Refused(403, f"unable to create new content in namespace {namespace} because it is being terminated")
        self._admit(new)
        for field, value in (one for one in dig(new, "stringData", {}).items() if not isinstance(one[1], str)):
            raise Refused(500, f".stringData.{field}: expected string, got &value.valueUnstructured{{Value:{value}}}")
        if dig(new, "spec.replicas", 0) < 0:
            raise Refused(422, f'{kind} "{name}" is invalid: spec.replicas: must be greater than or equal to 0')
        if not old and "uid" in metadata:
            raise Refused(409, "uid mismatch: the provided object specified a UID, and no existing object was found")
        if not old and _key(new) in self.objects:
            raise Refused(409, f'{kind} "{name}" already exists')
        if old and any(metadata.get(one, old["metadata"][one]) != old["metadata"][one] for one in _PRECONDITIONS):
            raise Refused(409, "the object has been modified; please apply your changes to the latest version")
        if old and (fixed := _IMMUTABLE.get(kind)) and dig(old, fixed) != dig(new, fixed):
            raise Refused(422, f'{kind} "{name}" is invalid: {fixed}: field is immutable')
        if kind in ("Deployment", "StatefulSet"):
            new["spec"].setdefault("replicas", 1)
        if old and subresource != "status":
            new["status"] = old.get("status", {})
        if kind == "CustomResourceDefinition":
            new["status"] = {"conditions": [{"type": "Established", "status": "True"}]}
        was = old.get("metadata", {"uid": str(uuid.uuid4()), "creationTimestamp": self.now(), "generation": 0})
        metadata |= {one: was[one] for one in ("uid", "creationTimestamp", "deletionTimestamp") if one in was}
        metadata["generation"] = was["generation"] + (not old or old.get("spec") != new.get("spec"))
        metadata["resourceVersion"] = str(next(self._versions))
        if not dry_run:
            self.objects[_key(new)] = new
        return new

    def answer(self, method, url, body, headers):
        with self.lock:
            path, query = urlsplit(url).path, dict(parse_qsl(urlsplit(url).query))
            return json.dumps(self._answer(method, path, query, body, headers))

    def _answer(self, method, path, query, body, headers):
        kinds = self._kinds()
        if path in ("/readyz", "/version"):
            return {}
        if path.endswith("/selfsubjectaccessreviews"):
            return {"status": {"allowed": body["spec"]["resourceAttributes"]["resource"] not in self.forbidden}}
        if path == "/apis":
            groups = {}
            for version in dict.fromkeys(version for version, _ in kinds if "/" in version):
                groups.setdefault(version.partition("/")[0], []).append({"groupVersion": version})
            return {
                "groups": [{"name": name, "versions": one, "preferredVersion": one[0]} for name, one in groups.items()]
            }
        found = _PATH.fullmatch(path)
        version, namespace, plural, name, sub = (unquote(word or "") for word in found.groups()) if found else [""] * 5
        served = {kind.lower() + "s": (kind, scope) for (one, kind), scope in kinds.items() if one == version}
        if served and not plural:
            rows = [(name, kind, scope, _VERBS) for name, (kind, scope) in served.items()]
            return {"resources": [dict(zip(("name", "kind", "namespaced", "verbs"), row, strict=True)) for row in rows]}
        kind, is_namespaced = served.get(plural, (None, None))
        if not kind or (bool(namespace) != is_namespaced and (name or namespace or method != "GET")):
            raise Refused(404, "the server could not find the requested resource")
        if plural in self.forbidden:
            raise Refused(403, f"{plural} is forbidden")
        key = (version.rpartition("/")[0], kind, namespace, name)
        if not name and method != "POST":
            items = [one for at, one in self.objects.items() if at[:2] == key[:2] and namespace in ("", at[2])]
            items = [one for one in items if _selects(query.get("labelSelector", ""), one)]
            for item in items if method == "DELETE" else []:
                self.remove(item)
            is_brief = "PartialObjectMetadata" in headers.get("Accept", "")
            return {"items": [{"metadata": one["metadata"]} if is_brief else one for one in items]}
        old, is_apply = self.objects.get(key, {}), "apply-patch" in headers.get("Content-Type", "")
        if not (old or is_apply or method == "POST"):
            raise Refused(404, f'{plural} "{name}" not found')
        if method == "GET":
            return f"the log of {name}" if sub == "log" else old | {"apiVersion": version}
        return self._write(method, key, sub, query, body, is_apply)

    def _write(self, method, key, sub, query, body, is_apply):
        old, manager = self.objects.get(key, {}), query.get("fieldManager", "unknown")
        if method == "DELETE":
            if dig(body, "preconditions.uid", old["metadata"]["uid"]) != old["metadata"]["uid"]:
                raise Refused(409, "Precondition failed: the UID in the precondition is not the object's")
            if "dryRun" not in query:
                self.remove(old)
        else:
            new = _merge_patched(deepcopy(old), body) if method == "PATCH" and not is_apply else body
            new["metadata"].pop("namespace", None)
            new["metadata"] |= {"namespace": key[2]} if key[2] else {}
            new, losers = fields.applied(old, new, manager) if is_apply else (fields.updated(old, new, manager), [])
            if losers and query.get("force") != "true":
                raise Refused(409, f'Apply failed with conflicts: conflict with "{losers[0]}"')
            old = deepcopy(self._store(old, new, "dryRun" in query, sub))
        if "dryRun" not in query:
            self.writes.append((method, f"{key[1]}/{old['metadata']['name']}"))
        return self._reconciled(old)
