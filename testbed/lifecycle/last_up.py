"""What an `up` has to repeat, and the record that it leaves for the next one."""

import os
import time
from dataclasses import dataclass, field

from testbed.clusters.interface import Cluster
from testbed.core.data import digest
from testbed.core.errors import Failure
from testbed.images import engine_images
from testbed.lifecycle import health
from testbed.objects import inventory
from testbed.state import files
from testbed.state.environment import new_id
from testbed.state.records import LastUp, Phase, Surroundings


@dataclass(frozen=True)
class Tokens:
    # A new generation makes the cluster anew. A new epoch repeats every step, which mends, waits and proves again.
    generation: str
    epoch: str
    is_new: bool = False
    # What to tell the user first.
    news: list[str] = field(default_factory=list)
    # The settings that make it replace a cluster that is still there.
    changed: list[str] = field(default_factory=list)


def _surroundings(cluster: Cluster, watched: list[str]) -> Surroundings:
    images = digest(engine_images.ids(cluster.engine, watched))
    return Surroundings(cluster.boots(), watched, images, health.admission(cluster), health.offered_gpus(cluster))


def differences(recorded: dict[str, str], identity: dict[str, str]) -> list[str]:
    return [name for name, value in identity.items() if recorded.get(name, value) != value]


def examine(cluster: Cluster, identity: dict[str, str], is_preview: bool) -> Tokens:
    """`identity` is what a cluster cannot change. Only that, or proof that the cluster is gone, makes a new one."""
    environment = cluster.environment
    record, phase = environment.record, environment.phase
    # A counter could repeat what Pulumi's state holds, when the records are lost and the state is not.
    fresh = "(new)" if is_preview else new_id()

    def anew(*reasons: str, changed: tuple[str, ...] = ()) -> Tokens:
        return Tokens(fresh, fresh, True, [f"Making the cluster anew: {one}." for one in reasons], list(changed))

    if phase is Phase.REMOVING and record.generation:
        return anew() if cluster.is_shared else anew("it was being removed")
    if not phase.has_cluster:
        return anew()
    present, nodes = cluster.containers(), record.layout.nodes
    if nodes and nodes[0] not in present:
        return anew("its control plane is gone")
    changed = tuple(differences(record.identity, identity))
    if changed and not cluster.is_shared:
        return anew(f"its {' and its '.join(changed)} cannot be changed in place", changed=changed)
    if lost := [name for name in nodes if name not in present]:
        raise Failure(
            f"The node {lost[0]} is gone, and cannot be made again. The rest is untouched: "
            f"save what you need, and run `testbed down {environment.stack}`."
        )
    found, before = health.findings(cluster), record.last_up.surroundings
    is_same = all(one.is_note for one in found) and before and before == _surroundings(cluster, before.watched)
    news = [
        one.text if one.is_note else f"Mending {one.part}: {one.text}." for one in found if is_same or not one.is_note
    ]
    return Tokens(record.generation, record.last_up.epoch if is_same else fresh, news=news)


def note_start(cluster: Cluster, environment_id: str, tokens: Tokens, owner: str) -> None:
    """The guard is recorded, so from here on things may be made."""
    (environment := cluster.environment).begin()
    windows = environment.windows
    with environment.changing() as record:
        record.id, record.driver = environment_id, type(cluster).__name__.lower()
        record.last_up, record.windows, record.failure = LastUp(tokens.epoch, os.getpid(), time.time()), windows, None
    if environment.phase is Phase.READY:
        environment.enter(Phase.INSTALLING)
    # A component that moves has a new guard. The old one reads this, and then leaves the cluster alone.
    files.write_text(environment.folder / "owner", owner)


def settle(cluster: Cluster) -> None:
    """Later edits by hand are told from the objects as they are now."""
    environment = cluster.environment
    inventories = inventory.of_all(environment)
    if not all(held.is_settled for held in inventories):
        session = cluster.session()
        found = inventory.live(session.kube, inventory.everything(inventories))
        for held in inventories:
            for key in set(held.objects) & set(found):
                if session.owns(found[key]):
                    held.objects[key].uid = found[key]["metadata"]["uid"]
                if held.objects[key].digest is not None:
                    inventory.settle(held.objects[key], found[key])
            held.is_settled = True
            inventory.save(environment, held)


def note_success(cluster: Cluster, watched: list[str]) -> None:
    """Without this, the next `up` starts a new epoch. So does a change to one of the watched images."""
    settle(cluster)
    environment = cluster.environment
    surroundings, windows = _surroundings(cluster, watched), [one for one in environment.windows if one[0] < one[1]]
    with environment.changing() as record:
        record.boots, record.last_up.surroundings = surroundings.started, surroundings
        record.windows, record.last_up.began = windows, None
    if environment.phase.has_cluster:
        environment.enter(Phase.READY)
