"""What a person changes is seen and put back. What a controller owns is left alone."""

from copy import deepcopy

import pytest

from testbed.lifecycle import status
from testbed.state import lease
from tests.unit.live.world import config, deployment, webhook

ITEMS = [config(colour="red", size="big"), deployment(replicas=1), webhook("secrets")]


def containers(*listed):
    return {"spec": {"template": {"spec": {"containers": list(listed)}}}}


def content(api):
    kinds = ("ConfigMap", "Deployment")
    return deepcopy([one.get("data") or one["spec"] for kind in kinds for one in api.all(kind)])


MAIN = {"name": "main", "image": "fine"}
EDITS = {
    "a value": ("ConfigMap", "settings", {"data": {"colour": "blue"}}, "was edited (data.colour)"),
    "a new key": ("ConfigMap", "settings", {"data": {"shape": "round"}}, "was edited (data.shape)"),
    "a removed key": ("ConfigMap", "settings", {"data": {"size": None}}, "was edited (data.size)"),
    "an image": ("Deployment", "web", containers(MAIN | {"image": "debug"}), "containers[main].image"),
    "a sidecar": ("Deployment", "web", containers(MAIN, {"name": "debug", "image": "fine"}), "containers[debug]"),
    "a swapped container": ("Deployment", "web", containers({"name": "debug", "image": "fine"}), "containers[debug]"),
    "more replicas": ("Deployment", "web", {"spec": {"replicas": 3}}, "was edited (spec.replicas)"),
    "no replicas": ("Deployment", "web", {"spec": {"replicas": 0}}, "was scaled to zero"),
    "a delete": ("Deployment", "web", None, "was deleted"),
}


@pytest.mark.parametrize(("kind", "name", "patch", "said"), EDITS.values(), ids=EDITS)
def test_an_edit_by_hand_is_named_and_put_back(world, api, kind, name, patch, said):
    world.up(web=ITEMS)
    before = content(api)
    api.edit(kind, name, patch) if patch else api.delete(kind, name)
    [finding] = world.findings()
    assert finding.startswith(f"{kind} default/{name} ") and said in finding
    world.up(web=ITEMS)
    assert (content(api), world.findings()) == (before, [])


def test_what_others_own_is_no_drift_and_outlasts_a_mending(world, api):
    world.up(web=ITEMS)
    [hook] = deepcopy(ITEMS[2]["webhooks"])
    hook["clientConfig"]["caBundle"] = "Y2E="
    api.edit("ValidatingWebhookConfiguration", "check", {"webhooks": [hook]}, "kubectl-patch")
    api.edit("Deployment", "web", {"spec": {"replicas": 2}}, "kube-controller-manager")
    api.edit("Deployment", "web", {"metadata": {"labels": {"mine": "yes"}}}, "kubectl-label")
    restart = {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": "now"}}}
    api.edit("Deployment", "web", {"spec": {"template": restart}}, "kubectl-rollout")
    assert world.findings() == []

    api.edit("Deployment", "web", containers(MAIN | {"image": "debug"}))
    world.up(web=ITEMS)
    mended = api.get("Deployment", "web")
    assert mended["spec"]["template"]["spec"]["containers"] == [MAIN]
    assert (mended["spec"]["replicas"], mended["metadata"]["labels"]["mine"]) == (2, "yes")
    assert api.get("ValidatingWebhookConfiguration", "check")["webhooks"] == [hook]


def test_not_even_an_autoscaler_may_leave_a_controller_at_zero(world, api):
    world.up(web=[deployment()])
    api.edit("Deployment", "web", {"spec": {"replicas": 0}}, "keda")
    world.up(web=[deployment()])
    assert len(api.all("Pod")) == 1


def test_a_mended_field_still_goes_when_it_is_no_longer_declared(world, api):
    world.up(web=[config(colour="red", size="big")])
    api.edit("ConfigMap", "settings", {"data": {"size": "small"}})
    world.up(web=[config(colour="red", size="big")])
    world.up(web=[config(colour="red")])
    assert api.get("ConfigMap", "settings")["data"] == {"colour": "red"}


def health(world):
    found = status.of(world.environment)
    return found.healthy, {part.name: part.health for part in found.parts}


def test_status_judges_each_part_and_changes_nothing(world, api):
    world.up(edited=[config()], sick=[deployment()], well=[config("other")])
    world.cluster.renew(3600)
    assert health(world) == (True, dict.fromkeys(["cluster", "edited", "sick", "well"], "healthy"))
    assert status.of(world.environment).expires == lease.find(world.cluster.engine)[0].expires

    api.edit("ConfigMap", "settings", {"data": {"colour": "blue"}})
    api.all("Pod")[0]["status"]["conditions"] = []
    api.create(config("anything"))  # so that the controllers look again
    api.writes.clear()
    assert health(world) == (False, {"cluster": "healthy", "edited": "drifted", "sick": "unhealthy", "well": "healthy"})
    assert api.writes == []


@pytest.mark.parametrize("fault", ["stopped", "does not answer"])
def test_status_calls_no_part_healthy_that_it_cannot_see(world, api, engine, fault):
    world.up(web=[config()])
    api.is_down = True
    engine.set_state(world.node, "exited" if fault == "stopped" else "running")
    assert health(world) == (False, {"cluster": "unhealthy", "web": "unknown"})
    assert fault in world.findings()[0]
