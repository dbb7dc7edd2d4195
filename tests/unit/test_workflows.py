import json
import re
import sys

import pytest
import yaml

from tests.support.files import ROOT, workflow_step, write

PULL_REQUEST = ".github/workflows/pull-request.yaml"
FILES = [ROOT / "action.yml", *sorted(ROOT.glob(".github/workflows/*.yaml"))]


@pytest.mark.parametrize(
    ("results", "rows", "fork", "passes"),
    [
        ({}, [1], False, True),
        ({"suites": "skipped"}, [], False, True),
        ({"comment": "skipped"}, [1], True, True),
        ({"suites": "skipped"}, [1], False, False),
        ({"suites": "failure"}, [1], False, False),
        ({"suites": "cancelled"}, [1], False, False),
        ({"comment": "skipped"}, [1], False, False),
        ({"tests": "skipped"}, [], True, False),
        ({"review": "failure", "suites": "skipped"}, None, False, False),
    ],
)
def test_the_gate_passes_only_on_success_or_a_deliberate_skip(user, results, rows, fork, passes):
    jobs = yaml.safe_load((ROOT / PULL_REQUEST).read_text())["jobs"]
    assert set(jobs["gate"]["needs"]) == set(jobs) - {"gate"} and jobs["gate"]["if"] == "always()"
    needs = {name: {"result": results.get(name, "success"), "outputs": {}} for name in jobs["gate"]["needs"]}
    needs["review"]["outputs"] = {} if rows is None else {"matrix": json.dumps({"include": rows})}
    runner = user.having(NEEDS=json.dumps(needs), FORK=json.dumps(fork))
    runner.run(sys.executable, "-c", workflow_step(PULL_REQUEST, "gate"), status=0 if passes else 1)


@pytest.mark.parametrize(
    ("existing", "call"), [("", "POST repos/o/r/issues/7/comments"), ("41\n42", "PATCH repos/o/r/issues/comments/41")]
)
def test_the_comment_is_written_once_and_then_updated(user, existing, call):
    write(user.cwd, {"gh": '#!/bin/sh\nif [ "$2" = --paginate ]; then echo "$EXISTING"; else echo "$@"; fi\n'})
    (user.cwd / "gh").chmod(0o755)
    runner = user.finding(user.cwd).having(EXISTING=existing, GITHUB_REPOSITORY="o/r", NUMBER=7)
    said = runner.run("bash", "-ec", workflow_step(PULL_REQUEST, "comment")).stdout
    assert said == f"api --silent --method {call} --field body=@diff.md\n"


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.name)
def test_no_expression_enters_a_script_and_every_action_is_pinned(file):
    content = yaml.safe_load(file.read_text())
    jobs = content["jobs"].values() if "jobs" in content else [content["runs"]]
    for step in (step for job in jobs for step in job.get("steps", [])):
        assert "${{" not in step.get("run", "")
        assert re.fullmatch(r"\./|[\w/-]+@[0-9a-f]{40}", step.get("uses", "./"))
    assert not re.search(r"secrets\.|pull_request_target", file.read_text())
