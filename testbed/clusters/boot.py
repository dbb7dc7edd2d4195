"""Why a node does not boot. kind and k3d report only that they waited for it."""

import re
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from threading import Thread

from testbed.clients.engine import Engine
from testbed.core.data import dig
from testbed.core.errors import Failure, tail

_LOOK_SECONDS = 30
# A kubelet starts again each second. A few failures, while its files are written, are usual.
_HOPELESS_STARTS = 15
_KUBELET_EXIT = re.compile(r'^(?!.*no such file).*(?:"command failed"|Failed to start cAdvisor|panic: ).*', re.M)
_OUT_OF_MEMORY = "the engine ended it: out of memory"
# The first that fits counts: a full table of inotify watches is reported as a full disk.
_CAUSES = {
    r"(inotify|fsnotify).*(too many open files|no space left|limit reached)": (
        "the host's inotify limits are used up. Take other clusters down, or run "
        "`sudo sysctl fs.inotify.max_user_instances=512 fs.inotify.max_user_watches=524288` where the engine runs"
    ),
    r"no space left on device|disk quota exceeded": (
        "the engine's disk is full. Free 10 GiB or more; `testbed sweep` removes expired environments"
    ),
    r"out of memory|cannot allocate memory|oom-kill": (
        "the engine is short of memory. Give it more, take other clusters down, or lower `workers`"
    ),
    r"not run on a host using cgroup v1|requires cgroup v2": (
        "this needs cgroup v2, and the host has v1. Boot it with systemd.unified_cgroup_hierarchy=1"
    ),
    r"Delegate=yes|failed to (create /init.scope control group|mount cgroup|find \w+ cgroup)|missing controllers": (
        "the node cannot manage its cgroups. A rootless engine needs `Delegate=yes` for the user's systemd service, "
        "and an engine in a container needs that to be privileged"
    ),
    r"unrecognized feature gate|cannot set feature gate|unknown flag|error unmarshaling|failed to apply.* patch": (
        "this version of Kubernetes refuses a feature gate or a patch. Correct the kindConfig, or set `kubernetes`"
    ),
}


def _kubelet_log(engine: Engine, node: str) -> str:
    journal = ["journalctl", "--no-pager", "--output=cat", "--unit=kubelet", "--lines=3000"]
    with suppress(Failure):
        return engine.run("exec", node, *journal, timeout=10, check=False)
    return ""


def _evidence(engine: Engine, nodes: list[str]) -> dict[str, str]:
    found = {}
    with suppress(Failure):
        for one in engine.inspect("container", *nodes):
            node, verdict = one["Name"].lstrip("/"), _OUT_OF_MEMORY if dig(one, "State.OOMKilled") else ""
            found[node] = "\n".join([verdict, engine.logs(node, 200, timeout=10), _kubelet_log(engine, node)])
    return found


def explained(said: str, logs: dict[str, str]) -> str:
    """What the tool said, after the likely cause if it or a node's log shows one."""
    for pattern, cause in _CAUSES.items():
        for source, text in {**logs, "The tool": said}.items():
            if line := next((line for line in text.splitlines() if re.search(pattern, line, re.I)), None):
                return f"A node did not boot. Likely cause: {cause}.\n{source} says:\n{tail(line)}\n{said}"
    return said


def _give_up_on_kubelets(engine: Engine, nodes: list[str]) -> None:
    """kubeadm would wait four minutes."""
    for node in nodes:
        if len(exits := _KUBELET_EXIT.findall(_kubelet_log(engine, node))) >= _HOPELESS_STARTS:
            raise Failure(f"The kubelet of {node} has failed to start {len(exits)} times:\n{tail(exits[-1])}")


def watch(create: Callable[[], object], engine: Engine, nodes: list[str]) -> None:
    """Runs what makes the nodes. If this gives up first, that ends with the step's process."""
    outcome: Future[object] = Future()

    def work() -> None:
        try:
            outcome.set_result(create())
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=work, daemon=True).start()
    try:
        while not wait([outcome], _LOOK_SECONDS).done:
            _give_up_on_kubelets(engine, nodes)
        outcome.result()
    except Failure as error:
        raise Failure(explained(str(error), _evidence(engine, nodes))) from None
