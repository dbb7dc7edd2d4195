"""Carries out tasks. Pulumi runs each step as a process of its own, so every one must be safe to repeat."""

from collections.abc import Callable
from typing import Any

from testbed import tasks
from testbed.host.steps import apply, cluster, images, nodes, proof, waits
from testbed.host.steps.context import Step

RUNNERS: dict[type[tasks.Task], Callable[[Step, Any], str | None]] = {
    tasks.Claim: cluster.claim,
    tasks.Cluster: cluster.create,
    tasks.Publish: cluster.publish,
    tasks.Build: images.build,
    tasks.Load: images.load,
    tasks.Apply: apply.apply,
    tasks.Accepted: apply.accepted,
    tasks.Installing: apply.installing,
    tasks.StoreSecret: apply.store_secret,
    tasks.PrepareNodes: nodes.prepare,
    tasks.HurryDns: nodes.hurry_dns,
    tasks.NodesReady: nodes.ready,
    tasks.AdvertiseGpus: nodes.advertise_gpus,
    tasks.RealGpus: nodes.real_gpus,
    tasks.KeepDaemonsOffFakeNodes: nodes.keep_daemons_off,
    tasks.FakeNodesAlive: nodes.fake_nodes_alive,
    tasks.Rollout: waits.rollout,
    tasks.Reaches: waits.reaches,
    tasks.ReleaseLease: waits.release_lease,
    tasks.Prove: proof.prove,
}
