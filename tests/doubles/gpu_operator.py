import json
import time

from testbed.core.objects import GPU, make


def operate(host, name, up, gpus):
    """Does the operator's part: it validates the nodes, reports ready, and advertises the GPUs that it has found."""
    cluster = host.cluster(name)
    up.until(lambda: "cluster-policy" in cluster.kubectl("get", "clusterpolicies", status=None), interval=1)
    labels = {"app": "nvidia-operator-validator"}
    pod = {"containers": [{"name": "main", "image": "busybox:1.37", "command": ["sleep", "9999"]}]}
    spec = {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}}
    cluster.apply(make("apps/v1", "DaemonSet", "nvidia-operator-validator", "gpu-operator", spec=spec))
    report(cluster, gpus)


def report(cluster, gpus):
    ready = {"type": "Ready", "status": "True", "reason": "Reconciled" if gpus else "NoGPUNodes", "message": ""}
    ready["lastTransitionTime"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    changes = {"clusterpolicy/cluster-policy": {"state": "ready", "conditions": [ready]}}
    for node in cluster.get("nodes"):
        changes[f"node/{node['metadata']['name']}"] = {"capacity": {GPU: gpus}, "allocatable": {GPU: gpus}}
    for target, status in changes.items():
        cluster.kubectl("patch", target, "--subresource=status", "--type=merge", "-p", json.dumps({"status": status}))
