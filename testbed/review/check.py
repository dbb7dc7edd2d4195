"""Submits every object of a plan to a real API server, with strict validation."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from testbed.catalog.kind import api_flags
from testbed.clients.kube import Kube
from testbed.config.stacks import Stack
from testbed.core import objects
from testbed.core.data import Data, dig, digest
from testbed.core.errors import ApiError
from testbed.review import apiserver
from testbed.review.planning import each, plan_of

_CRD = "CustomResourceDefinition"


@dataclass(frozen=True)
class Fault:
    file: str
    object: str
    message: str


@dataclass(frozen=True)
class Verdict:
    stack: str
    objects: int
    faults: list[Fault]


class _Server:
    """Stacks share most of their objects, so they share a server, and each object is submitted once."""

    def __init__(self, kube: Kube) -> None:
        self.kube = kube
        self.installed: dict[str, str] = {}
        self.ever_defined: set[tuple[str, str]] = set()
        self.answers: dict[str, str | None] = {}

    def _ask(self, item: Data, dry_run: bool, patience: float = 0) -> str | None:
        not_served_yet = retry_if_exception(lambda error: isinstance(error, ApiError) and error.code in (404, 405))
        try:
            Retrying(retry=not_served_yet, stop=stop_after_delay(patience), wait=wait_fixed(0.2), reraise=True)(
                self.kube.apply, item, dry_run
            )
        except ApiError as error:
            if not error.code:
                raise
            return str(error)
        return None

    def _install(self, item: Data) -> str | None:
        name, content = objects.title(item), digest(objects.body(item))
        if self.installed.get(name) != content:
            if problem := self._ask(item, dry_run=False):
                return problem
            self.installed[name] = content
        return None

    def _submit(self, crds: dict[tuple[str, str], str], item: Data) -> str | None:
        kind = (item["apiVersion"].rpartition("/")[0], item["kind"])
        if kind not in crds and kind in self.ever_defined:
            return f"this stack installs no CRD for {item['kind']}"
        key = digest(objects.body(item), crds.get(kind))
        if key not in self.answers:
            self.answers[key] = self._ask(item, dry_run=True, patience=10 if kind in crds else 0)
        return self.answers[key]

    def faults(self, items: list[Data]) -> Iterator[Fault]:
        lasting = list({objects.title(item): item for item in objects.of_kind(items, "Namespace", _CRD)}.values())
        rest = [item for item in items if item["kind"] not in ("Namespace", _CRD)]
        crds = {
            (dig(crd, "spec.group"), dig(crd, "spec.names.kind")): digest(crd.get("spec"))
            for crd in objects.of_kind(items, _CRD)
        }
        self.ever_defined |= set(crds)
        with ThreadPoolExecutor(4) as pool:
            problems = list(pool.map(self._install, lasting))
            problems += pool.map(partial(self._submit, crds), rest)
        for item, problem in zip(lasting + rest, problems, strict=True):
            if unfilled := [image for image in objects.images([item]) if "${" in image]:
                problem = f"the image {unfilled[0]} holds a variable. Give it a value under the add-on's `variables`."
            if problem:
                yield Fault(item.get(objects.ORIGIN, "(made by testbed)"), objects.title(item), problem)


def check(chosen: list[Stack], are_named: bool, tell: Callable[[str], None]) -> Iterator[Verdict]:
    by_server: dict[tuple[str, tuple[tuple[str, str], ...]], dict[str, list[Data]]] = {}
    for stack, plan in each(chosen, lambda stack: (stack, plan_of(stack)), are_named, tell):
        flags = api_flags(plan.cluster.config, stack.settings) if stack.settings.cluster == "kind" else {}
        manifests = by_server.setdefault((plan.cluster.kubernetes, tuple(flags.items())), {})
        manifests[stack.name] = [item for part in plan.parts for item in part.manifest()]
        if any(part.upgrade for part in plan.parts):
            manifests[f"{stack.name}, upgraded"] = [
                item for part in plan.parts for item in (part.upgrade or part).manifest()
            ]
        for note in plan.notes if stack.settings.addons else []:
            tell(f"{stack.name}: {note}")
    for (version, given), manifests in sorted(by_server.items()):
        with apiserver.running(version, dict(given)) as kube:
            server = _Server(kube)
            for name, items in manifests.items():
                yield Verdict(name, len(items), list(server.faults(items)))
