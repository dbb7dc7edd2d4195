"""A small client for the Kubernetes API. It starts in a twentieth of the time that the official one takes."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any
from urllib.parse import quote

import urllib3

from testbed.clients import connection
from testbed.clients.connection import Connection
from testbed.core import edits, objects
from testbed.core.data import Data, dig, to_json
from testbed.core.errors import ApiError

_APPLY = {"Content-Type": "application/apply-patch+yaml"}
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}
# A busy server has not looked at the request. It asks for a second's wait, even if a new kind's cache needs far less.
_WHEN_BUSY = urllib3.Retry(
    total=None,
    connect=False,
    read=False,
    other=0,
    status=8,
    status_forcelist=[429],
    allowed_methods=None,
    backoff_factor=0.1,
    backoff_max=2,
    respect_retry_after_header=False,
    raise_on_status=False,
)


def _is_json(response: urllib3.BaseHTTPResponse) -> bool:
    return response.headers.get("Content-Type", "").startswith("application/json")


class Kube:
    def __init__(self, to: Path | Connection, timeout: float = 30) -> None:
        """A path is the kubeconfig of a cluster that we made."""
        self._connection, self._timeout = connection.direct(to) if isinstance(to, Path) else to, timeout
        self._kinds: dict[str, dict[str, Data]] = {}
        self._owners: dict[str, Data] = {}

    def _silence(self, error: object) -> ApiError:
        return ApiError(0, f"the API server at {self._connection.server} does not answer: {error}")

    def _send(self, method: str, path: str, **options: Any) -> urllib3.BaseHTTPResponse:
        options = {"timeout": self._timeout, "retries": _WHEN_BUSY, "redirect": False, **options}
        try:
            response = self._connection.pool.urlopen(method, path, **options)
        except urllib3.exceptions.HTTPError as error:
            raise self._silence(error) from None
        if response.status < 400:
            return response
        if _is_json(response):
            raise ApiError(response.status, dig(response.json(), "message", ""))
        said = response.data.decode(errors="replace").strip()
        raise self._silence(said) if response.status in (500, 502) else ApiError(response.status, said)

    def request(self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None) -> Any:
        payload = None if body is None else to_json(body).encode()
        response = self._send(
            method, path, body=payload, headers={"Content-Type": "application/json", **(headers or {})}
        )
        return response.json() if _is_json(response) else response.data.decode(errors="replace")

    def kinds(self, api_version: str) -> dict[str, Data]:
        try:
            resources = self.request("GET", self._root(api_version))["resources"]
        except ApiError as error:
            if error.code != 404:
                raise
            resources = []
        self._kinds[api_version] = {one["kind"]: one for one in resources if "/" not in one["name"]}
        return self._kinds[api_version]

    @staticmethod
    def _root(api_version: str) -> str:
        return f"/apis/{api_version}" if "/" in api_version else f"/api/{api_version}"

    def _resource(self, api_version: str, kind: str) -> Data:
        resource = self._kinds.get(api_version, {}).get(kind) or self.kinds(api_version).get(kind)
        if not resource:
            raise ApiError(404, f"the API server has no kind {kind} in {api_version}")
        return resource

    def scope(self, items: Iterable[Data], namespace: str = "default") -> None:
        """Gives a namespace to just the objects that have one. One whose kind is not served yet stays as it is."""
        unknown = set()
        for item in (item for item in items if (item["apiVersion"], item["kind"]) not in unknown):
            try:
                is_namespaced = self._resource(item["apiVersion"], item["kind"])["namespaced"]
            except ApiError:
                unknown.add((item["apiVersion"], item["kind"]))
                continue
            place = item["metadata"].pop("namespace", None) or namespace
            item["metadata"].update({"namespace": place} if is_namespaced else {})

    def served(self) -> list[tuple[str, Data]]:
        """Every kind that can be listed, with its preferred API version."""
        groups = self.request("GET", "/apis")["groups"]
        found: dict[tuple[str, str], tuple[str, Data]] = {}
        core: Data = {"preferredVersion": {"groupVersion": "v1"}, "versions": [], "name": ""}
        for group in [core, *groups]:
            for version in dict.fromkeys(
                one["groupVersion"] for one in [group["preferredVersion"], *group["versions"]]
            ):
                may_be_down = objects.is_custom({"apiVersion": version})  # an aggregated API has a server of its own
                with suppress(*([ApiError] if may_be_down else [])):
                    for kind, resource in self.kinds(version).items():
                        if "list" in resource["verbs"]:
                            found.setdefault((group["name"], kind), (version, resource))
        return list(found.values())

    def path(self, api_version: str, kind: str, namespace: str = "", name: str = "") -> str:
        resource = self._resource(api_version, kind)
        scope = ["namespaces", namespace] if namespace and resource["namespaced"] else []
        return "/".join(
            [self._root(api_version), *(quote(word, ":") for word in [*scope, resource["name"], name] if word)]
        )

    def path_of(self, item: Data) -> str:
        return self.path(
            item["apiVersion"], item["kind"], dig(item, "metadata.namespace", ""), item["metadata"]["name"]
        )

    def get(self, api_version: str, kind: str, name: str, namespace: str = "") -> Data:
        """The object, or an empty one if it does not exist."""
        try:
            return dict(self.request("GET", self.path(api_version, kind, namespace, name)))
        except ApiError as error:
            if error.code != 404:
                raise
            return {}

    def find(self, item: Data) -> Data:
        """The live object that a declared one names."""
        return self.get(item["apiVersion"], item["kind"], item["metadata"]["name"], dig(item, "metadata.namespace", ""))

    def refresh(self, live: Data) -> Data:
        """The very object that was read, as it is now: not one that has taken its name since."""
        return found if dig(found := self.find(live), "metadata.uid") == live["metadata"]["uid"] else {}

    def all(
        self, api_version: str, kind: str, namespace: str = "", labels: str = "", brief: bool = False
    ) -> list[Data]:
        """A brief listing has only each object's metadata."""
        path = self.path(api_version, kind, namespace) + (f"?labelSelector={quote(labels)}" if labels else "")
        items = self.request("GET", path, headers=_METADATA_ONLY if brief else {})["items"] or []
        return [item | {"apiVersion": api_version, "kind": kind} for item in items]

    def wake(self, crd: Data) -> None:
        """A kind's cache fills on the first request for it, whose sender is told to come back in a second."""
        spec = crd["spec"]
        for version in (one["name"] for one in spec["versions"] if one.get("storage")):
            with suppress(ApiError):
                self._send("GET", f"/apis/{spec['group']}/{version}/{spec['names']['plural']}?limit=1", retries=False)

    def could_create(self, item: Data) -> bool:
        """Whether the object is valid in itself. The API server looks for its name last."""
        path = self.path(item["apiVersion"], item["kind"], dig(item, "metadata.namespace", ""))
        try:
            self.request("POST", f"{path}?dryRun=All", objects.body(item))
        except ApiError as error:
            return error.code == 409
        return True

    def create(self, item: Data) -> Data:
        """It fails if the name is taken, where an apply would write over what is there."""
        path = self.path(item["apiVersion"], item["kind"], dig(item, "metadata.namespace", ""))
        query = f"?fieldManager={edits.MANAGER}&fieldValidation=Strict"
        return dict(self.request("POST", path + query, objects.body(item)))

    def replace(self, item: Data) -> Data:
        return dict(self.request("PUT", f"{self.path_of(item)}?fieldManager={edits.MANAGER}", item))

    def apply(self, item: Data, dry_run: bool = False) -> Data:
        query = f"?fieldManager={edits.MANAGER}&force=true&fieldValidation=Strict" + ("&dryRun=All" if dry_run else "")
        return dict(self.request("PATCH", self.path_of(item) + query, objects.body(item), _APPLY))

    def patch(self, path: str, change: Data) -> Data:
        query = f"?fieldManager={edits.MANAGER}"
        return dict(self.request("PATCH", path + query, change, {"Content-Type": "application/merge-patch+json"}))

    def amend(self, live: Data, metadata: Data, **fields: object) -> Data:
        """Patches the very object that was read, if it is still there."""
        try:
            return self.patch(self.path_of(live), {"metadata": metadata | {"uid": live["metadata"]["uid"]}, **fields})
        except ApiError as error:
            if error.code not in (404, 409, 422) or self.refresh(live):
                raise
            return {}

    def delete(self, live: Data, at_once: bool = False) -> None:
        """Deletes the very object that was read: not one that has taken its name since."""
        options = {"propagationPolicy": "Background", "preconditions": {"uid": live["metadata"]["uid"]}}
        try:
            self.request("DELETE", self.path_of(live), options | ({"gracePeriodSeconds": 0} if at_once else {}))
        except ApiError as error:
            if error.code not in (404, 409):
                raise

    def lineage(self, item: Data) -> list[Data]:
        """An object's owners, the topmost first, and then the object."""
        for owner in dig(item, "metadata.ownerReferences", []):
            if owner["uid"] not in self._owners:
                found = self.get(owner["apiVersion"], owner["kind"], owner["name"], dig(item, "metadata.namespace", ""))
                self._owners[owner["uid"]] = found if dig(found, "metadata.uid") == owner["uid"] else {}
            if self._owners[owner["uid"]]:
                return [*self.lineage(self._owners[owner["uid"]]), item]
        return [item]

    def pods_of(self, owners: list[Data]) -> list[Data]:
        """The pods that descend from these live objects, or are among them."""
        uids = {owner["metadata"]["uid"] for owner in owners}
        places = {dig(owner, "metadata.namespace", "") for owner in owners}
        pods = [pod for place in ([""] if "" in places else places) for pod in self.all("v1", "Pod", place)]
        return [pod for pod in pods if any(one["metadata"]["uid"] in uids for one in self.lineage(pod))]

    def now(self) -> str:
        """The server's time, as in a timestamp. Its clock may not be ours."""
        return parsedate_to_datetime(self._send("GET", "/version").headers["Date"]).strftime("%Y-%m-%dT%H:%M:%SZ")

    def lines(self, path: str) -> Iterator[str]:
        """An answer of any length, as it comes."""
        response = self._send("GET", path, preload_content=False, timeout=None)
        try:
            yield from (line.decode(errors="replace").rstrip("\n") for line in response)
        except urllib3.exceptions.HTTPError as error:
            raise self._silence(error) from None

    def logs(self, pod: Data, container: str, lines: int, previous: bool = False) -> str:
        path = self.path("v1", "Pod", pod["metadata"]["namespace"], pod["metadata"]["name"])
        try:
            return str(self.request("GET", f"{path}/log?container={container}&tailLines={lines}&previous={previous}"))
        except ApiError as error:
            return f"(no log: {error})"
