"""A cluster that is somebody else's. It has no node of ours, and each thing in it is ours by its own mark."""

import json
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import asdict

from testbed.clusters.interface import Cluster, Say
from testbed.core import labels, objects
from testbed.core.blueprint import Blueprint
from testbed.core.errors import Failure, Refusal
from testbed.objects import dependents, inventory, listing
from testbed.objects.delete import delete
from testbed.objects.session import Session
from testbed.state import lease, left
from testbed.state.environment import new_id
from testbed.state.records import Layout, Lease, Left, Location, Made, Phase

if TYPE_CHECKING:
    from testbed.clients.kube import Kube
    from testbed.objects.leave import Departure

# Pulumi's states hold this text, with the module that it names, and run it long after `up`.
ENTRY_POINT = "testbed.environment.existing.vacate"
SCRIPT = f"""PATH=$PATH:$GUARD_PATH
owner=$(cat "$GUARD_FOLDER/owner" 2>/dev/null)
[ "${{owner:-$GUARD_OWNER}}" = "$GUARD_OWNER" ] || exit 0
for python in "$(cat "$GUARD_FOLDER/python" 2>/dev/null)" "${{PULUMI_PYTHON_CMD:-}}" python3; do
  ! "$python" -c 'import testbed' 2>/dev/null || exec "$python" -m {ENTRY_POINT}
done
echo "Leaving an existing cluster needs testbed. Install it, and try again." >&2
exit 1
"""


class Existing(Cluster):
    is_shared = True
    # Where the settings say that it is. It is recorded only once the guard is.
    found_at: Location | None = None

    @staticmethod
    def tools(shape: Blueprint) -> list[str]:
        return ["kubectl"]

    @staticmethod
    def images(shape: Blueprint) -> list[str]:
        return []

    @property
    def location(self) -> Location:
        stayed = left.of(self.environment)
        if not (found := self.found_at or self.environment.record.location or (stayed and stayed.location)):
            raise Failure(f"{self.environment.folder} does not say where the cluster is. Run `pulumi destroy`.")
        return found

    def layout(self, shape: Blueprint) -> Layout:
        return Layout()

    def guard(self) -> tuple[str, dict[str, str]]:
        environment = self.environment
        order = {"stack": environment.stack, "cluster": environment.cluster, "home": str(environment.home)}
        places = os.pathsep.join(
            str(Path(found).parent) for name in ("kubectl", "helm") if (found := shutil.which(name))
        )
        variables = {"GUARD_FOLDER": str(environment.folder), "GUARD_PATH": places}
        return SCRIPT, variables | {"GUARD_ORDER": json.dumps(order | asdict(self.location))}

    def refuse_if_foreign(self) -> None:
        pass

    def claim(self, generation: str, layout: Layout) -> None:
        with self.environment.changing() as record:
            record.generation = generation

    def create(self, shape: Blueprint, say: Say) -> Made:
        return Made()

    def connect(self, timeout: float = 30) -> "Kube":
        from testbed.clusters import access  # half the steps need none, and it would double their start

        return access.connect(self.environment, self.location, timeout)

    def lease(self) -> Lease | None:
        """It is a record, since there may be no engine."""
        return self.environment.readable_record.lease

    def renew(self, ttl: int) -> None:
        with self.environment.changing() as record:
            record.lease = lease.renewed(self.environment, record.lease, ttl)

    def containers(self, timeout: float = 60) -> dict[str, str]:
        return {}

    def stop(self) -> None:
        raise Refusal(
            f"{self.environment.stack} has `cluster: existing`, so it has no nodes of its own to stop. Use `down`."
        )

    def resume(self, session: Session) -> None:
        session.wait("the API server", lambda: session.kube.request("GET", "/version"), patient=True)

    def reset(self, session: Session) -> int:
        """What was made anywhere but in the environment's own namespace may be anyone's."""
        session.say(f"note: In an existing cluster, what was made outside the namespace {session.namespace} stays.")
        inside = listing.of_namespace(session.kube, session.namespace).items
        extras = [
            one
            for one in inside
            if not (dependents.is_kept_by_kubernetes(one) or labels.carries(one, session.ownership.id))
        ]
        delete(session, extras, lambda _: True, at_once=True)
        for held in (one for one in inventory.of_all(self.environment) if one.commands and extras):
            held.commands = {}  # what they made there has gone too, so the next `up` runs them again
            inventory.save(self.environment, held)
            with self.environment.changing() as record:
                record.last_up.surroundings = None
        return len(extras)

    def _departure(self, session: Session, purge: bool) -> "Departure":
        from testbed.objects.leave import Departure

        stayed = left.of(self.environment)
        return Departure(session, purge, stayed.objects if stayed and stayed.location.uid == self.location.uid else [])

    def belongings(self) -> list[str]:
        return sorted(map(objects.title, self._departure(self.session(), purge=False).foresee()))

    def _end_steps(self) -> None:
        """They end themselves in this phase. They may have outlived a killed Pulumi."""
        import psutil

        self.environment.enter(Phase.REMOVING)
        deadline, steps = time.monotonic() + 3, self.environment.pulse
        while time.monotonic() < deadline and any(psutil.pid_exists(int(one.name)) for one in steps.glob("[0-9]*")):
            time.sleep(0.1)

    def remove(self, say: Say, purge: bool = False) -> None:
        from testbed.clusters import access

        environment, location, session = self.environment, self.location, self.session(say)
        _ = session.kube  # nothing is changed if the context leads elsewhere
        environment.begin()
        self._end_steps()
        with environment.changing() as record:
            record.id, record.driver, record.location = record.id or new_id(), "existing", location
        access.write_kubeconfig(environment, location)
        spared = self._departure(session, purge).leave()
        stubs = [objects.named_by(objects.key(one.container), one.container["apiVersion"]) for one in spared]
        left.keep(environment, Left(location, stubs))
        for one in spared:
            say(f"note: {one}")
        if spared:
            say(f"note: `testbed down {environment.stack} --purge` removes what stays, with all that it holds.")
        for copy in Path(os.environ.get("TMPDIR") or "/tmp").glob("kubeconfig[0-9]*"):  # left by Pulumi's provider
            with suppress(OSError):
                if environment.cluster in copy.read_text(errors="replace"):
                    copy.unlink()
        environment.forget_killed_runs()
        shutil.rmtree(environment.folder)
