import pytest

SUITE = """
import pytest

@pytest.mark.agnostic
def test_agnostic(testbed): pass

@pytest.mark.sensitive
def test_sensitive(testbed): assert testbed.images == {"a": "a:1"}

@pytest.mark.needs("gang")
def test_gang(testbed): assert "gang" in testbed.capabilities

@pytest.mark.needs("gang", "real-gpu")
def test_real(testbed): pass
"""


@pytest.fixture
def attach(monkeypatch, pytester):
    def attach(scheduler, capabilities):
        outputs = {"kubeconfig": "k", "cluster_name": "c", "queue": "", "registry": "", "images": '{"a": "a:1"}'}
        for name, value in (outputs | {"scheduler_name": scheduler, "capabilities": capabilities}).items():
            monkeypatch.setenv(f"TESTBED_OUT_{name.upper()}", value)
        pytester.makepyfile(SUITE)

    return attach


def passed(result):
    return {line.split("::test_")[1].split()[0] for line in result.outlines if " PASSED" in line}


def test_the_tiers_choose_their_tests(pytester, attach):
    attach("default-scheduler", "")
    assert passed(pytester.runpytest("-v")) == {"agnostic", "sensitive"}
    attach("kai-scheduler", "gang,topology")
    result = pytester.runpytest("-v", "-rs")
    assert passed(result) == {"sensitive", "gang"}
    result.stdout.fnmatch_lines(["*needs real-gpu; this stack (kai scheduler) has gang, topology"])
    assert passed(pytester.runpytest("-v", "--testbed-primary=kai")) == {"agnostic", "sensitive", "gang"}


def test_a_skip_needs_no_cluster(pytester, home):
    pytester.makepyfile(SUITE)
    pytester.runpytest_subprocess("--testbed-stack=cpu-default", "-k", "gang or real").assert_outcomes(skipped=2)
    assert not home.exists()


def test_xdists_workers_all_hear_why_the_one_up_failed(pytester, monkeypatch):
    monkeypatch.setenv("TESTBED_WORKERS", "many")
    pytester.makepyfile("def test_one(testbed): pass\ndef test_two(testbed): pass")
    result = pytester.runpytest_subprocess("-n2")
    result.assert_outcomes(errors=2)
    result.stdout.fnmatch_lines(["*TESTBED_WORKERS: workers*"])


def test_a_misspelt_capability_fails_instead_of_skipping_for_ever(pytester):
    pytester.makepyfile("import pytest\n@pytest.mark.needs('gnag')\ndef test_it(testbed): pass")
    pytester.runpytest_subprocess().stdout.fnmatch_lines(["*Did you mean 'gang'*"])


def test_it_costs_nothing_when_unused(pytester):
    pytester.makepyfile(
        "import sys\n"
        "def test_it(): assert {m for m in sys.modules if 'testbed' in m} == {'testbed', 'testbed.pytest_plugin'}"
    )
    pytester.runpytest_subprocess().assert_outcomes(passed=1)


def test_no_test_sees_the_developers_kubeconfig_even_as_it_is_imported(pytester, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "/the/developers")
    pytester.makepyfile("import os\nSEEN = os.environ['KUBECONFIG']\ndef test_it(): assert 'tb-sim-kai' in SEEN")
    pytester.runpytest("--testbed-stack=sim-kai").assert_outcomes(passed=1)
