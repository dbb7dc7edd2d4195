"""`reset` removes all that was made since `up`, and nothing that `up` made."""

from testbed.core.objects import make
from testbed.objects import baseline
from tests.unit.live.world import config, crd, deployment, job, names, namespace, uid, webhook, widget


def up(world, **parts):
    world.up(**parts)
    if not baseline.of(world.environment).keys:
        world.take_baseline()


def clear(world):
    return world.cluster.reset(world.cluster.session())


def test_a_suites_leftovers_go_from_every_namespace_and_from_none(world, api):
    up(world, web=[crd(), config(), deployment()])
    before = set(map(uid, api.objects.values()))
    role = make("rbac.authorization.k8s.io/v1", "ClusterRole", "test")
    stuck = widget(metadata={"finalizers": ["example.com/never"]})
    for item in (namespace("test"), config(place="test"), config("x", "kube-system"), role, stuck, job()):
        api.create(item)
    api.create(webhook("widgets", service="gone"))
    assert clear(world) == 8  # with the job's pod
    assert set(map(uid, api.objects.values())) == before


def test_what_our_controllers_have_made_since_stays(world, api):
    up(world, web=[deployment()])
    api.delete("Pod", *names(api.all("Pod")))
    api.create(make("coordination.k8s.io/v1", "Lease", "leader", "default"), "manager")
    assert clear(world) == 0


def test_a_later_up_adds_its_own_objects_to_what_stays_and_not_the_users(world, api, clock):
    up(world, web=[config()])
    clock.skip(10)
    api.create(config("mine"))
    clock.skip(10)
    up(world, web=[config(), config("second")])
    clear(world)
    assert names(api.all("ConfigMap")) == ["second", "settings"]


def test_cordons_taints_and_labels_go_but_not_what_the_node_controller_says(world, api):
    api.edit("Node", world.node, {"metadata": {"labels": {"zone": "a"}}})
    up(world)
    taints = [{"key": key} for key in ("test", "node.kubernetes.io/unschedulable", "node.kubernetes.io/disk-pressure")]
    labels = {"zone": "b", "test": "yes"}
    api.edit("Node", world.node, {"metadata": {"labels": labels}, "spec": {"unschedulable": True, "taints": taints}})
    clear(world)
    node = api.get("Node", world.node)
    assert (node["metadata"]["labels"], node["spec"]) == ({"zone": "a"}, {"taints": taints[2:]})
