import json
from collections import Counter
from pathlib import Path

import pytest

from testbed.ci.matrix import rows
from testbed.ci.needs import Needs
from testbed.ci.suites import Suites
from testbed.config.stacks import Stack
from testbed.core.errors import Refusal
from tests.support.files import ROOT, commit, git, write

TRAINER = Suites.read(ROOT / "suites/trainer.yaml")
GROVE = Suites.read(ROOT / "suites/grove.yaml")
INFERENCE = Suites.read(ROOT / "suites/inference.yaml")
UNPINNED = ["rolling_updates", "ondelete_updates", "startup_ordering"]


def pairs(found):
    return {(row["suite"], row["stack"]) for row in found}


def own(tmp_path, *suites, **more):
    return Suites.read(
        write(
            tmp_path,
            {"s.yaml": {"stacks": "sim-default, sim-kai, sim-volcano, sim-native", "suites": list(suites), **more}},
        )
        / "s.yaml"
    )


def test_each_tier_runs_where_it_should(tmp_path):
    file = own(
        tmp_path,
        {"name": "a", "command": "x"},
        {"name": "s", "command": "x", "tier": "sensitive"},
        {"name": "g", "command": "x", "tier": "gated", "capabilities": "Topology"},
        versions={"kai": ["0.16.9", "0.15.2"]},
        kubernetes=["1.35.0", "1.34.0"],
    )
    everywhere = {("s", f"sim-{name}") for name in ("default", "kai", "volcano")}
    assert pairs(rows(file, None)) == {("a", "sim-default"), ("g", "sim-kai"), *everywhere}
    assert len(rows(file, None, nightly=True)) == 2 * (4 + 4 + 2)


def test_trainers_rows_go_to_runners_that_fit():
    found = rows(TRAINER, None)
    assert {(row["suite"], row["runner"], row["self_hosted"]) for row in found} == {
        ("e2e", "cncf-ubuntu-16-64-x86", True),
        ("e2e with PyTorch alone", "ubuntu-latest", False),
        ("e2e with Helm", "cncf-ubuntu-16-64-x86", True),
        ("CPU notebooks", "cncf-ubuntu-16-64-x86", True),
        ("GPU notebooks", "gpu", True),
    }
    assert len({row["id"] for row in found}) == len(found)


def test_a_suites_own_versions_all_run_on_the_primary_scheduler():
    stacks = Counter(row["stack"] for row in rows(TRAINER, None) if row["suite"] == "e2e")
    assert stacks == {"cpu-default": 5, "cpu-kai": 1, "cpu-volcano": 1, "cpu-native": 1}


def test_one_row_is_stock_and_only_at_night():
    def stock(nightly):
        return [row["stack"] for row in rows(TRAINER, None, nightly=nightly) if "stock=true" in row["set"]]

    assert (stock(False), stock(True)) == ([], ["cpu-default"])


RUNNERS = ["ubuntu-latest", {"label": "mid", "cpus": 8, "memory": "32 gib", "programs": "uv"}, "unknown"]


@pytest.mark.parametrize(
    ("needs", "label"),
    [
        ({"cpus": 4, "memory": "15360Mi", "programs": "make, helm", "variables": "TOKEN"}, "ubuntu-latest"),
        ({"cpus": 5}, "mid"),
        ({"memory": "16Gi"}, "mid"),
        ({"disk": "1Ti"}, "mid"),
        ({"programs": ["uv"]}, "mid"),
        ({"cpus": 9}, "unknown"),
        ({"programs": ["skaffold"]}, "unknown"),
    ],
)
def test_a_row_gets_the_first_runner_that_has_its_needs(tmp_path, needs, label):
    file = own(tmp_path, {"name": "a", "command": "x", "needs": needs}, runners={"sim": RUNNERS})
    [row] = rows(file, None)
    assert row["runner"] == label
    assert Needs.typed(row["needs"].splitlines()) == file.suites[0].needs


def test_a_row_that_no_runner_fits_is_left_out_with_the_reason(user, tmp_path):
    private = {"label": "ubuntu-latest", "cpus": 2}
    own(tmp_path, {"name": "a", "command": "x", "needs": {"cpus": 3}}, runners={"sim": private})
    done = user.testbed("matrix", tmp_path / "s.yaml")
    assert json.loads(done.stdout) == {"include": []}
    assert done.stderr == "note: a (sim-default, 1.37.0) is left out: ubuntu-latest lacks 3 CPUs (it has 2).\n"


@pytest.mark.parametrize(
    ("files", "suites"),
    [
        ([], set()),
        (["test/e2e/epp/e2e_suite_test.go"], {"e2e", "e2e on CPU", "e2e on GPU"}),
        (["test/e2e/e2e_suite_test.go"], {"router e2e"}),
        (["test/e2e/e2e_suite_test.go", "test/coordinator/x"], {"router e2e", "coordinator"}),
    ],
)
def test_an_inference_suite_runs_only_in_a_checkout_that_has_it(tmp_path, monkeypatch, files, suites):
    monkeypatch.chdir(write(tmp_path, dict.fromkeys(files, "")))
    said = []
    found = {row["suite"] for row in rows(INFERENCE, None, say=said.append)}
    assert found == {"a completion on CPU", "a completion on GPU", *suites}
    assert len(said) == 5 - len(suites) and all("lacks the path test/" in line for line in said)


def commands_of(user, name):
    """What a row of the router's asks of go and kubectl, with what it pipes to them."""
    [command] = [suite.command for suite in INFERENCE.suites if suite.name == name]
    doubles = 'go() { echo "$E2E_NUM_PROCS go $*"; }; kubectl() { echo "kubectl $*"; [[ $* != *" -" ]] || cat; }\n'
    return user.run("bash", "-ec", doubles + command).stdout


def test_the_routers_suite_is_told_of_its_processes_and_skips_what_a_context_breaks(user):
    said = commands_of(user, "router e2e")
    assert said.startswith("5 go ") and "--procs 5" in said and "--skip Should successfully failover" in said


def test_the_coordinators_suite_finds_its_envoy_running(user):
    folder = "deploy/environments/dev/coordinator-e2e-infra"
    write(user.cwd, {f"{folder}/envoy.yaml": "${EPP_NAME}.${NAMESPACE}\n", f"{folder}/shared-envoy-resources.yaml": ""})
    said = commands_of(user, "coordinator")
    assert said.index("crds-gie") < said.index("e2e-epp.default") < said.index("rollout status") < said.index("go test")


@pytest.mark.parametrize(("label", "is_own"), [("Ubuntu-24.04-arm", False), ("ubuntu-gpu", True)])
def test_only_githubs_own_labels_count_as_hosted(user, tmp_path, label, is_own):
    [row] = rows(own(tmp_path, {"name": "a", "command": "x"}, runners={"sim": label}), None)
    assert row["self_hosted"] == is_own
    assert json.loads(user.testbed("matrix", tmp_path / "s.yaml", "--hosted-only").stdout)["include"] == (
        [] if is_own else [row]
    )


def test_a_list_in_a_suites_settings_stays_that_list(tmp_path):
    [row] = rows(own(tmp_path, {"name": "a", "command": "x", "set": {"preload": ["a:1", "b"]}}), None)
    assert Stack.fresh(row["stack"], row["set"].splitlines()).settings.preload == ["a:1", "b"]


@pytest.mark.parametrize("nightly", [False, True])
def test_groves_rows_on_the_default_scheduler_are_those_that_can_pass_there(nightly):
    found = rows(GROVE, None, nightly=nightly)
    assert len({row["suite"] for row in found if row["stack"] == "grove-kai"}) == 10
    assert {row["suite"] for row in found if row["stack"] == "grove-default"} == {
        *UNPINNED,
        "upgrade_from_latest_release",
    }
    assert {row["suite"] for row in found if row["stack"] == "grove-scale"} == ({"scale"} if nightly else set())
    assert any(row["scheduler_version"] == "v0.15.2" for row in found) == nightly


def test_ten_real_workers_do_not_fit_a_hosted_runners_disk():
    assert {row["suite"] for row in rows(GROVE, None) if row["self_hosted"]} == {"startup_ordering"}


def test_the_operators_immutable_configuration_goes_before_another_helm_upgrades_it():
    [command] = [suite.command for suite in GROVE.suites if suite.name == "auto_mnnvl"]
    assert command.index("kubectl delete configmap") < command.index("run_autoMNNVL_e2e_all.py")


def test_grove_on_volcano_has_a_row_that_a_change_to_its_back_end_selects():
    found = rows(GROVE, None, ["operator/internal/scheduler/volcano/backend.go"])
    assert pairs(found) == {("gang_scheduling on Volcano", "grove-volcano")}


def test_groves_gang_tests_wait_for_volcanos_event_in_a_copy(user):
    kai = 'Reason == "Unschedulable" && Component == "kai-scheduler"\n'
    files = {
        "e2e/yaml/w.yaml": "schedulerName: kai-scheduler\n",
        "e2e/k8s/pods/predicates.go": kai,
        "Makefile": "run-e2e:\n\t@cat e2e/yaml/*.yaml e2e/k8s/pods/*.go\n",
    }
    write(user.cwd / "operator", files)
    [command] = [suite.command for suite in GROVE.suites if suite.stacks == ["grove-volcano"]]
    said = user.run("bash", "-ec", command).stdout
    assert 'Reason == "FailedScheduling" && Component == "volcano"' in said and "kai-scheduler" not in said
    assert (user.cwd / "operator/e2e/k8s/pods/predicates.go").read_text() == kai


@pytest.mark.parametrize("name", UNPINNED)
def test_groves_workloads_lose_their_scheduler_in_a_copy(user, name):
    workload = "podSpec:\n  schedulerName: kai-scheduler\n  containers: []\n"
    write(user.cwd, {"operator/e2e/yaml/w.yaml": workload, "operator/Makefile": "run-e2e:\n\t@cat e2e/yaml/*.yaml\n"})
    [command] = [suite.command for suite in GROVE.suites if suite.name == name]
    assert "podSpec:\n  containers: []\n" in user.run("bash", "-ec", command).stdout
    assert (user.cwd / "operator/e2e/yaml/w.yaml").read_text() == workload
    assert list(Path(user.env["TMPDIR"]).iterdir()) == []


def test_a_change_to_grove_selects_the_rows_that_it_reaches():
    def reached(path):
        return pairs(rows(GROVE, None, [path], nightly=True))

    assert reached("operator/e2e/yaml/tas-hierarchy.yaml") == {("Topology_Aware_Scheduling", "grove-kai")}
    assert reached("operator/internal/controller/register.go") == pairs(rows(GROVE, None, nightly=True))
    assert reached("operator/internal/controller/register_test.go") == set()
    assert {stack for _, stack in reached("stacks/Pulumi.grove-kai.yaml")} == {"grove-kai", "grove-scale"}


def test_a_change_selects_the_rows_that_it_reaches():
    every = rows(TRAINER, None)
    kai = [row for row in every if row["scheduler"] == "kai"]
    assert kai and rows(TRAINER, None, ["testbed/catalog/schedulers/kai.py"]) == kai
    assert rows(TRAINER, None, ["docs/ci.md", "README.md"]) == []
    assert rows(TRAINER, None, ["docs/ci.md", "never/heard.of"]) == every
    assert rows(TRAINER, None, ["infra/Pulumi.prod.yaml"]) == every
    assert {row["stack"] for row in rows(TRAINER, None, ["stacks/Pulumi.gpu-kai.yaml"])} == {"gpu-kai"}


def test_changed_sees_both_ends_of_a_move(user):
    base = commit(write(user.cwd, {"testbed/catalog/schedulers/kai.py": "code\n" * 9, "docs/é.md": "words"}))
    git(user.cwd, "mv", "testbed/catalog/schedulers/kai.py", "docs/kai.md")
    commit(write(user.cwd, {"docs/é.md": "other words"}))
    found = json.loads(user.testbed("matrix", "--changed", base).stdout)["include"]
    assert {row["scheduler"] for row in found} == {"kai"}


@pytest.mark.parametrize(
    ("suite", "message"),
    [
        ({"tier": "gated"}, "needs `capabilities`"),
        ({"capabilities": ["gangs"]}, "Did you mean 'gang'"),
        ({"capabilities": ["real-gpu"]}, "would never run"),
        ({"needs": {"memory": 16}}, "not a size"),
        ({"needs": {"cpu": 4}}, "Did you mean 'cpus'"),
        ({"stacks": "tpu-*"}, "matches no stack"),
        ({"set": {"worker": 1}}, "Did you mean 'workers'"),
    ],
)
def test_a_suite_that_cannot_run_is_refused(tmp_path, suite, message):
    with pytest.raises(Refusal, match=message):
        rows(own(tmp_path, {"name": "a", "command": "x", **suite}), None)
