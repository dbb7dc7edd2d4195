"""Kubernetes' controllers, which act at once. A pod's image says how it fares: `missing`, `crashing`, or well."""

import uuid

from testbed.core.data import dig, digest
from tests.fakes.api import is_ready


def _children(api, kind, owner):
    uid = owner["metadata"]["uid"]
    return [one for one in api.all(kind) if uid in [up["uid"] for up in dig(one, "metadata.ownerReferences", [])]]


def _beget(api, owner, api_version, kind, name, template):
    reference = {key: (owner | owner["metadata"])[key] for key in ("apiVersion", "kind", "name", "uid")}
    own = {"name": name, "namespace": owner["metadata"]["namespace"], "ownerReferences": [reference]}
    item = {"apiVersion": api_version, "kind": kind, **template, "metadata": template.get("metadata", {}) | own}
    return api.create(item, "kube-controller-manager")


def _beget_pod(api, owner):
    name = f"{owner['metadata']['name']}-{uuid.uuid4().hex[:5]}"
    _beget(api, owner, "v1", "Pod", name, owner["spec"]["template"])


def kubelet(api):
    for pod in (pod for pod in api.all("Pod") if not pod.get("status")):
        spec, container = pod["spec"], pod["spec"]["containers"][0]
        defaults = {"schedulerName": "default-scheduler", "restartPolicy": "Always"}
        spec |= defaults | {"nodeName": api.all("Node")[0]["metadata"]["name"]} | spec
        runs_once, code = spec["restartPolicy"] != "Always", int(container["image"] == "crashing")
        if container["image"] == "missing":
            phase, state = "Pending", {"waiting": {"reason": "ImagePullBackOff", "message": "not found"}}
        elif runs_once or code:
            phase = ("Failed" if code else "Succeeded") if runs_once else "Running"
            state = {"terminated": {"exitCode": code, "reason": "Error" if code else "Completed"}}
        else:
            phase, state = "Running", {"running": {}}
        ready = "running" in state
        status = {key: container[key] for key in ("name", "image")} | {"ready": ready, "state": state}
        pod["status"] = {
            "phase": phase,
            "conditions": [{"type": "Ready", "status": str(ready)}],
            "containerStatuses": [status | {"restartCount": 5 * code}],
        }


def deployments(api):
    for deployment in api.all("Deployment"):
        spec, metadata = deployment["spec"], deployment["metadata"]
        name, sets = f"{metadata['name']}-{digest(spec['template'])[:8]}", _children(api, "ReplicaSet", deployment)
        for old in (one for one in sets if one["metadata"]["name"] != name):
            api.remove(old)
        if not (current := api.get("ReplicaSet", name)):
            return _beget(api, deployment, "apps/v1", "ReplicaSet", name, {"spec": {"template": spec["template"]}})
        pods = _children(api, "Pod", current)
        if len(pods) < spec["replicas"]:
            return _beget_pod(api, current)
        for pod in pods[spec["replicas"] :]:
            api.remove(pod)
        counts = {"replicas": len(pods), "updatedReplicas": len(pods), "readyReplicas": sum(map(is_ready, pods))}
        deployment["status"] = {"observedGeneration": metadata["generation"], **counts}


def jobs(api):
    for job in (job for job in api.all("Job") if not job.get("status")):
        if not (pods := _children(api, "Pod", job)):
            return _beget_pod(api, job)
        if verdict := {"Succeeded": "Complete", "Failed": "Failed"}.get(dig(pods[0], "status.phase")):
            job["status"] = {"conditions": [{"type": verdict, "status": "True", "message": "backoff limit"}]}


def stateful_sets(api):
    """They have no pods here."""
    for one in api.all("StatefulSet"):
        one["status"] = {"observedGeneration": one["metadata"]["generation"]}


ALL = [kubelet, deployments, jobs, stateful_sets]
