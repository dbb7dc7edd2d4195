"""Fixtures and markers for suites that run on a testbed stack.

pytest loads this module on every run, so it imports the rest of testbed only once a test asks for it.
"""

import json
import os
import re
import subprocess
import sys
import uuid
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from testbed.clusters.interface import Cluster
    from testbed.config.stacks import Stack
    from testbed.lifecycle.lender import Lender

_LENDER: "pytest.StashKey[Lender]" = pytest.StashKey()
_OWN_KUBECONFIG = pytest.StashKey[str]()
_DIAGNOSED = pytest.StashKey[int]()
# Each takes seconds, and a broken cluster fails every test.
_MOST_DIAGNOSED = 3
# The clusters in which this process has failed something.
_FAILED: set[str] = set()


@dataclass(frozen=True)
class Testbed:
    """A ready environment's outputs."""

    __test__ = False

    kubeconfig: str
    cluster_name: str
    scheduler_name: str
    queue: str
    capabilities: list[str]
    images: dict[str, str]
    registry: str
    namespace: str

    def kubectl(self, *arguments: str, input: str | None = None) -> str:
        command = ["kubectl", "--kubeconfig", self.kubeconfig, *arguments]
        done = subprocess.run(command, input=input, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"kubectl {' '.join(arguments)}: {done.stderr.strip()}")
        return done.stdout

    def _cluster(self) -> "Cluster":
        from testbed import clusters
        from testbed.state import instance

        return clusters.of(instance.environment_of(self.cluster_name))

    def upgrade(self) -> list[str]:
        """As `testbed upgrade`. Returns the workloads that restarted."""
        from testbed.lifecycle.upgrade import upgrade

        return upgrade(self._cluster().environment, print)

    def fail(self, node: str, gpu: int | None = None, evict: bool = True) -> None:
        """As `testbed fail`. It is healed after the test."""
        from testbed.clusters import faults

        _FAILED.add(self.cluster_name)
        faults.fail(cluster := self._cluster(), cluster.session(), node, gpu, evict)

    def heal(self) -> None:
        from testbed.clusters import faults

        faults.heal(cluster := self._cluster(), cluster.session())
        _FAILED.discard(self.cluster_name)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("testbed")
    group.addoption("--testbed-stack", help="A stack or instance. If it is not up, it is up for this run only.")
    group.addoption("--testbed-set", action="append", default=[], metavar="KEY=VALUE", help="Override a setting.")
    group.addoption("--testbed-stacks", type=Path, metavar="DIR", help="A folder of your own stack files.")
    group.addoption("--testbed-reuse", action="store_true", help="Reset the environment first, and keep it afterwards.")
    group.addoption(
        "--testbed-diagnostics", type=Path, default="testbed-diagnostics", metavar="DIR", help="For failed tests."
    )
    group.addoption("--testbed-primary", default="default", help="The scheduler that agnostic tests run on.")


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A client may read KUBECONFIG as it is imported, and no test may reach the developer's own cluster."""
    if name := getattr(early_config.known_args_namespace, "testbed_stack", None):
        from testbed.state.environment import Environment

        early_config.stash[_OWN_KUBECONFIG], patch = os.environ.get("KUBECONFIG", ""), pytest.MonkeyPatch()
        patch.setenv("KUBECONFIG", str(Environment.named(name).kubeconfig))
        early_config.add_cleanup(patch.undo)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "agnostic: runs on the primary scheduler only")
    config.addinivalue_line("markers", "sensitive: runs on every scheduler")
    config.addinivalue_line("markers", "needs(*capabilities): runs where the stack has these capabilities")


def _exported(config: pytest.Config) -> dict[str, Any]:
    """The outputs that `testbed run` or `testbed env` exported, unless a stack is named."""
    if config.getoption("testbed_stack") or "TESTBED_OUT_CLUSTER_NAME" not in os.environ:
        return {}
    texts = {name: os.environ.get(f"TESTBED_OUT_{name.upper()}", "") for name in Testbed.__dataclass_fields__}
    return texts | {
        "capabilities": texts["capabilities"].replace(",", " ").split(),
        "images": json.loads(texts["images"]),
    }


def _stack(config: pytest.Config) -> "Stack":
    from testbed.config import stacks
    from testbed.state import instance

    stack, given, folder = (config.getoption(f"testbed_{name}") for name in ("stack", "set", "stacks"))
    return instance.find(
        stack or "cpu-default", None, given, folder or (None if "TESTBED_STACKS" in os.environ else stacks.of_project())
    )


def _traits(config: pytest.Config) -> tuple[str, list[str]]:
    """The scheduler and the capabilities, known without a cluster."""
    from testbed import catalog

    if exported := _exported(config):
        return exported["scheduler_name"], exported["capabilities"]
    settings = _stack(config).settings
    return settings.scheduler, catalog.capabilities(settings)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item: pytest.Item) -> None:
    needed = [str(name).strip().lower() for marker in item.iter_markers("needs") for name in marker.args]
    is_agnostic = item.get_closest_marker("agnostic")
    # Another project's marker of the same name is none of our business.
    is_ours = (
        "testbed" in getattr(item, "fixturenames", ())
        or item.config.getoption("testbed_stack")
        or _exported(item.config)
    )
    if not ((needed or is_agnostic) and is_ours):
        return
    from testbed import catalog
    from testbed.core.errors import suggestion

    primary = item.config.getoption("testbed_primary").removesuffix("-scheduler")
    for word, choices in [(primary, catalog.SCHEDULERS), *((name, catalog.CAPABILITIES) for name in needed)]:
        if word not in choices:
            pytest.fail(f"testbed does not know {word!r}. {suggestion(word, choices)}", pytrace=False)
    scheduler, capabilities = _traits(item.config)
    scheduler = scheduler.removesuffix("-scheduler")
    if lacking := [name for name in needed if name not in capabilities]:
        has = ", ".join(capabilities) or "no capability"
        pytest.skip(f"needs {', '.join(lacking)}; this stack ({scheduler} scheduler) has {has}")
    if is_agnostic and scheduler != primary:
        pytest.skip(f"agnostic, so it runs on the primary scheduler ({primary}) and not on {scheduler}")


def _say(config: pytest.Config, text: str) -> None:
    if capture := config.pluginmanager.get_plugin("capturemanager"):
        with capture.global_and_fixture_disabled():
            print(f"testbed: {text}", file=sys.stderr, flush=True)


@contextmanager
def _environment(config: pytest.Config) -> Iterator[dict[str, Any]]:
    from testbed.lifecycle.borrowing import borrowed

    with ExitStack() as cleanup:
        with pytest.MonkeyPatch.context() as patch:  # an existing cluster is found through it
            patch.setenv("KUBECONFIG", config.stash.get(_OWN_KUBECONFIG, os.environ.get("KUBECONFIG", "")))
            lending = borrowed(_stack(config), config.getoption("testbed_reuse"), lambda text: _say(config, text))
            lent = cleanup.enter_context(lending)
        yield lent


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """Under xdist the controller outlives every worker, so it brings the environment up when the first one asks."""
    config = node.config
    if _LENDER not in config.stash:
        from testbed.lifecycle.lender import Lender

        config.stash[_LENDER] = Lender(lambda: _environment(config))
        config.add_cleanup(config.stash[_LENDER].close)
    node.workerinput["testbed"] = config.stash[_LENDER].address


@pytest.fixture(scope="session")
def testbed(pytestconfig: pytest.Config) -> Iterator[Testbed]:
    """The environment: the one that is up, or one that lasts for this run."""
    from testbed.core.errors import Failure
    from testbed.lifecycle import lender

    with ExitStack() as cleanup:
        try:
            address = getattr(pytestconfig, "workerinput", {}).get("testbed")
            if not (outputs := _exported(pytestconfig)):
                lent = lender.ask(address) if address else cleanup.enter_context(_environment(pytestconfig))
                outputs, patch = lent["outputs"], cleanup.enter_context(pytest.MonkeyPatch.context())
                for name, value in lent["variables"].items():  # or a suite's own clients would reach another cluster
                    patch.setenv(name, value)
        except Failure as error:
            pytest.fail(f"testbed: {error}", pytrace=False)
        yield Testbed(**{name: outputs[name] for name in Testbed.__dataclass_fields__})


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_teardown(item: pytest.Item) -> None:
    used = getattr(item, "funcargs", {}).get("testbed")
    if isinstance(used, Testbed) and used.cluster_name in _FAILED:
        used.heal()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Item) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    """The evidence is taken before the test's fixtures clear it away."""
    report = yield
    used = getattr(item, "funcargs", {}).get("testbed")
    if report.failed and isinstance(used, Testbed) and item.config.stash.get(_DIAGNOSED, 0) < _MOST_DIAGNOSED:
        from testbed.lifecycle import diagnose
        from testbed.state import instance

        item.config.stash[_DIAGNOSED] = item.config.stash.get(_DIAGNOSED, 0) + 1
        name = re.sub(r"[^\w.-]+", "-", item.nodeid)[-120:]
        folder = item.config.invocation_params.dir / item.config.getoption("testbed_diagnostics") / name
        try:
            diagnose.write(instance.environment_of(used.cluster_name), folder, f"{item.nodeid} failed.")
            report.sections.append(("testbed", f"The diagnostics are in {folder}."))
        except OSError as error:
            report.sections.append(("testbed", f"Cannot write the diagnostics to {folder}: {error.strerror}."))
    return report


@pytest.fixture
def testbed_namespace(testbed: Testbed) -> Iterator[str]:
    """A fresh namespace, deleted after the test; or by `down`, if the run is killed."""
    from testbed.core import labels, objects

    name = f"{testbed.namespace}-{uuid.uuid4().hex[:8]}"
    marked = labels.marked(objects.namespace(name), testbed.namespace.removeprefix(labels.namespace("")))
    testbed.kubectl("create", "--filename=-", input=json.dumps(marked))
    # A pod is refused until its namespace has an account.
    testbed.kubectl("wait", "--for=create", "serviceaccount/default", "--namespace", name)
    yield name
    testbed.kubectl("delete", "namespace", name, "--wait=false")
