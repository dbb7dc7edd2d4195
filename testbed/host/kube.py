"""A small client for the Kubernetes API. It starts in a twentieth of the time that the official one takes."""

import base64
import json
import ssl
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any
from urllib.parse import quote

import urllib3
import yaml

from testbed import objects
from testbed.data import Data, dig
from testbed.errors import Failure

FIELD_MANAGER = "testbed"
_APPLY = {"Content-Type": "application/apply-patch+yaml"}
_METADATA_ONLY = {"Accept": "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"}


class ApiError(Failure):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code  # 0 if the server did not answer


def _credential(section: Data, name: str) -> bytes:
    return base64.b64decode(section[f"{name}-data"]) if f"{name}-data" in section else Path(section[name]).read_bytes()


class Kube:
    def __init__(self, kubeconfig: Path, timeout: float = 30) -> None:
        try:
            config = yaml.load(kubeconfig.read_bytes(), yaml.CSafeLoader)
            cluster, user = config["clusters"][0]["cluster"], config["users"][0]["user"]
            tls = ssl.create_default_context(cadata=_credential(cluster, "certificate-authority").decode())
            tls.verify_flags &= ~ssl.VERIFY_X509_STRICT  # kubeadm's certificates lack extensions that it asks for
            with NamedTemporaryFile(dir=kubeconfig.parent) as pair:  # ssl reads a key from nothing but a file
                pair.write(_credential(user, "client-certificate") + b"\n" + _credential(user, "client-key"))
                pair.flush()
                tls.load_cert_chain(pair.name)
        except (OSError, LookupError, TypeError, yaml.YAMLError) as error:
            raise ApiError(0, f"{kubeconfig} is unusable: {error!r}") from None
        self.server = cluster["server"]
        self._http = urllib3.PoolManager(ssl_context=tls, timeout=timeout, retries=False, maxsize=8)
        self._kinds: dict[str, dict[str, Data]] = {}

    def request(self, method: str, path: str, body: object = None, headers: dict[str, str] | None = None) -> Any:
        payload = None if body is None else json.dumps(body)
        try:
            response = self._http.request(
                method,
                self.server + path,
                body=payload,
                headers={"Content-Type": "application/json", **(headers or {})},
            )
        except urllib3.exceptions.HTTPError as error:
            raise ApiError(0, f"the API server at {self.server} does not answer: {error}") from None
        is_json = response.headers.get("Content-Type", "").startswith("application/json")
        answer = response.json() if is_json else response.data.decode(errors="replace")
        if response.status >= 400:
            raise ApiError(response.status, dig(answer, "message") or str(answer))
        return answer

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

    def path(self, api_version: str, kind: str, namespace: str = "", name: str = "") -> str:
        resource = self._kinds.get(api_version, {}).get(kind) or self.kinds(api_version).get(kind)
        if not resource:
            raise ApiError(404, f"the API server has no kind {kind} in {api_version}")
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

    def all(self, api_version: str, kind: str, namespace: str = "", labels: str = "") -> list[Data]:
        query = f"?labelSelector={quote(labels)}" if labels else ""
        return list(self.request("GET", self.path(api_version, kind, namespace) + query)["items"] or [])

    def names(self, api_version: str, kind: str) -> set[tuple[str, str]]:
        """The namespace and name of every object of a kind."""
        items = self.request("GET", self.path(api_version, kind), headers=_METADATA_ONLY)["items"] or []
        return {(dig(item, "metadata.namespace", ""), item["metadata"]["name"]) for item in items}

    def apply(self, item: Data, dry_run: bool = False) -> Data:
        query = f"?fieldManager={FIELD_MANAGER}&force=true&fieldValidation=Strict" + ("&dryRun=All" if dry_run else "")
        return dict(self.request("PATCH", self.path_of(item) + query, objects.body(item), _APPLY))

    def patch(self, path: str, change: Data) -> None:
        self.request("PATCH", path, change, {"Content-Type": "application/merge-patch+json"})

    def delete(self, item: Data) -> None:
        try:
            self.request("DELETE", self.path_of(item), {"propagationPolicy": "Background", "gracePeriodSeconds": 0})
        except ApiError as error:
            if error.code != 404:
                raise

    def logs(self, pod: Data, container: str, lines: int, previous: bool = False) -> str:
        path = self.path("v1", "Pod", pod["metadata"]["namespace"], pod["metadata"]["name"])
        try:
            return str(self.request("GET", f"{path}/log?container={container}&tailLines={lines}&previous={previous}"))
        except ApiError as error:
            return f"(no log: {error})"


def condition(item: Data, name: str) -> Data:
    return next((one for one in dig(item, "status.conditions", []) if one.get("type") == name), {})


def holds(item: Data, name: str) -> bool:
    return condition(item, name).get("status") == "True"
