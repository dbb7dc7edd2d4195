"""Fixtures and markers for suites that run on a testbed stack.

pytest loads this module on every run, so it imports the rest of testbed only once a test asks for it.
"""

import json
import os
import subprocess
import uuid
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

if TYPE_CHECKING:
    from testbed.planning import Request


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

    def kubectl(self, *arguments: str, input: str | None = None) -> str:
        command = ["kubectl", "--kubeconfig", self.kubeconfig, *arguments]
        done = subprocess.run(command, input=input, capture_output=True, text=True)
        if done.returncode:
            raise RuntimeError(f"kubectl {' '.join(arguments)}: {done.stderr.strip()}")
        return done.stdout


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("testbed")
    group.addoption("--testbed-stack", help="A stack or instance. If it is not up, it is up for this run only.")
    group.addoption("--testbed-set", action="append", default=[], metavar="KEY=VALUE", help="Override a setting.")
    group.addoption("--testbed-stacks", type=Path, metavar="DIR", help="A folder of your own stack files.")
    group.addoption("--testbed-primary", default="default", help="The scheduler that agnostic tests run on.")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "agnostic: runs on the primary scheduler only")
    config.addinivalue_line("markers", "sensitive: runs on every scheduler")
    config.addinivalue_line("markers", "needs(*capabilities): runs where the stack has these capabilities")


def _exported(config: pytest.Config) -> dict[str, Any]:
    """The outputs that `testbed run` or `testbed env` exported, unless a stack is named."""
    if config.getoption("testbed_stack") or "TESTBED_OUT_CLUSTER_NAME" not in os.environ:
        return {}
    texts = {name: os.environ[f"TESTBED_OUT_{name.upper()}"] for name in Testbed.__dataclass_fields__}
    return texts | {
        "capabilities": texts["capabilities"].replace(",", " ").split(),
        "images": json.loads(texts["images"]),
    }


def _request(config: pytest.Config) -> "Request":
    from testbed.planning import Request
    from testbed.stacks import Instance

    stack, given, folder = (config.getoption(f"testbed_{name}") for name in ("stack", "set", "stacks"))
    return Request(Instance.find(stack or "cpu-default", None, given, folder))


def _traits(config: pytest.Config) -> tuple[str, list[str]]:
    """The scheduler and the capabilities, known without a cluster."""
    from testbed import catalog

    if exported := _exported(config):
        return exported["scheduler_name"], exported["capabilities"]
    settings = _request(config).settings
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
    from testbed.errors import suggestion

    primary = item.config.getoption("testbed_primary").removesuffix("-scheduler")
    for word, choices in [(primary, list(catalog.SCHEDULERS)), *((name, catalog.CAPABILITIES) for name in needed)]:
        if word not in choices:
            pytest.fail(f"testbed does not know {word!r}. {suggestion(word, choices)}", pytrace=False)
    scheduler, capabilities = _traits(item.config)
    scheduler = scheduler.removesuffix("-scheduler")
    if lacking := [name for name in needed if name not in capabilities]:
        has = ", ".join(capabilities) or "no capability"
        pytest.skip(f"needs {', '.join(lacking)}; this stack ({scheduler} scheduler) has {has}")
    if is_agnostic and scheduler != primary:
        pytest.skip(f"agnostic, so it runs on the primary scheduler ({primary}) and not on {scheduler}")


@pytest.fixture(scope="session")
def testbed(pytestconfig: pytest.Config) -> Iterator[Testbed]:
    """The environment: the one that is up, or one that lasts for this run."""
    if exported := _exported(pytestconfig):
        yield Testbed(**exported)
        return
    from testbed.errors import Failure
    from testbed.host import drift, tools
    from testbed.lifecycle import locks
    from testbed.lifecycle.run import temporary
    from testbed.lifecycle.timeline import Timeline
    from testbed.lifecycle.up import bring_up, prepare

    tools.extend_path()
    with ExitStack() as cleanup:
        try:
            request = _request(pytestconfig)
            environment = request.environment
            needs_up = pytestconfig.getoption("testbed_set") or not (
                drift.is_ready(environment) and drift.answers(environment, 0)
            )
            if hasattr(pytestconfig, "workerinput") and needs_up:
                raise Failure(
                    f"xdist's workers cannot share an `up`. Use: testbed run {request.instance.name} -- pytest"
                )
            if not environment.folder.exists():
                cleanup.enter_context(temporary(request))
                bring_up(request, Timeline())
            elif needs_up:
                with locks.held(environment, "up"):
                    prepare(request)
                    bring_up(request, Timeline())
        except Failure as error:
            pytest.fail(f"testbed: {error}", pytrace=False)
        outputs = environment.read("outputs")["outputs"]
        yield Testbed(**{name: outputs[name] for name in Testbed.__dataclass_fields__})


@pytest.fixture
def testbed_namespace(testbed: Testbed) -> Iterator[str]:
    """A fresh namespace, deleted after the test."""
    name = f"test-{uuid.uuid4().hex[:10]}"
    testbed.kubectl("create", "namespace", name)
    # A pod is refused until its namespace has an account.
    testbed.kubectl("wait", "--for=create", "serviceaccount/default", "--namespace", name)
    yield name
    testbed.kubectl("delete", "namespace", name, "--wait=false")
