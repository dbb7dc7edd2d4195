"""`stock: true` leaves upstream's objects as upstream's own script would."""

import re
import shutil
import subprocess

import pytest
import yaml

from testbed.catalog.planner import Planner
from testbed.config.settings import Settings
from testbed.core import objects
from testbed.sources.mirror import Mirror
from testbed.sources.reader import Reader
from tests.support.files import ROOT

UPSTREAM = ROOT.parent / "shared/upstream"
pytestmark = [
    pytest.mark.lab,
    pytest.mark.skipif(not (UPSTREAM.is_dir() and shutil.which("kubectl")), reason="it needs the lab"),
]


@pytest.fixture
def parts(monkeypatch):
    monkeypatch.setenv("TESTBED_MIRROR", str(UPSTREAM))

    def plan(**given):
        settings = Settings.model_validate(given)
        return {part.name: part for part in Planner(settings, Reader(Mirror(), settings.kubernetes)).whole().parts}

    return plan


def filled(data):
    """Without the empty fields, which mean nothing to the API server."""
    if isinstance(data, dict):
        return {key: filled(value) for key, value in data.items() if value not in (None, {}, "")}
    return list(map(filled, data)) if isinstance(data, list) else data


def by_title(items):
    return {objects.title(item): filled(objects.body(item)) for item in items}


def test_trainer_differs_from_kubectl_kustomize_only_in_what_its_script_changes(parts, tmp_path):
    manifests = shutil.copytree(UPSTREAM / "github.com/kubeflow/trainer@v2.3.0/manifests", tmp_path / "manifests")
    for file in manifests.rglob("kustomization.yaml"):  # there is no network here
        for url in re.findall(r"- https://(\S+\.yaml)", file.read_text()):
            shutil.copy(UPSTREAM / url, file.parent / "downloaded.yaml")
            file.write_text(file.read_text().replace(f"https://{url}", "downloaded.yaml"))
    built = subprocess.run(["kubectl", "kustomize", manifests / "overlays/manager"], capture_output=True, check=True)
    upstream = list(yaml.load_all(built.stdout, yaml.CSafeLoader))
    [manager] = [one for one in objects.containers(upstream) if "trainer-controller-manager" in one["image"]]
    manager.setdefault("args", []).append("--feature-gates=TrainJobStatus=true")

    assert by_title(parts(stock=True)["trainer"].objects) == by_title(upstream)
    assert by_title(parts()["trainer"].objects) != by_title(upstream)


@pytest.mark.parametrize("stock", [False, True])
def test_kais_config_is_applied_by_its_hook_or_by_its_part_and_never_by_both(parts, stock):
    kai = parts(scheduler="kai", stock=stock)["kai"]

    assert kai.chart.has_hooks == any(map(objects.hooks, kai.chart.rendered)) == stock
    assert any("crd-upgrader" in image for image in kai.images) == stock
    assert any("/binder:" in image for image in kai.images)
    assert [objects.key(one) for one in objects.of_kind(kai.objects, "Config")] == (
        [] if stock else ["kai.scheduler/Config//kai-config"]
    )


def test_charts_keep_their_own_requests(parts):
    def is_tuned(**settings):
        planned = parts(scheduler="kai", hardware="gpu", **settings)
        return ["10m" in str(planned[name].chart.values) for name in ("kai", "gpu-operator")]

    assert is_tuned() == [True, True]
    assert is_tuned(stock=True) == [False, False]


@pytest.mark.parametrize(("stock", "timing"), [(True, [5, 10, None]), (False, [None, 1, 35])])
def test_a_shipped_charts_probes_are_quick_and_as_patient_unless_stock(parts, stock, timing):
    chart = parts(scheduler="kai", stock=stock)["kai"].chart
    [operator] = objects.containers(objects.of_kind(chart.rendered, "Deployment"))
    fields = ("initialDelaySeconds", "periodSeconds", "failureThreshold")
    assert list(map(operator["readinessProbe"].get, fields)) == timing
    assert list(chart.edits) == ([] if stock else ["apps/Deployment/kai-scheduler/kai-operator"])


def test_a_charts_probes_are_left_alone_if_the_stack_sets_one(parts):
    assert not parts(scheduler="kai", values={"kai": {"operator": {"readinessProbe": {"periodSeconds": 7}}}})[
        "kai"
    ].chart.edits
