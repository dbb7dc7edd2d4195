"""The stack file and the workflow that a project starts from."""

import json
import os
import re
import shlex
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from testbed.core.data import dig
from testbed.core.errors import Refusal
from testbed.scaffold import draft, stack_text
from testbed.scaffold.checkout import Checkout
from testbed.scaffold.choices import Ask, Choices
from testbed.scaffold.stack_text import STACKS

_WORKFLOW = Path(".github/workflows/testbed.yaml")
_NO_ACTION = "OWNER/testbed@COMMIT"
_WORKFLOW_TEXT = """\
name: testbed

on:
  pull_request:
  push: # only the default branch keeps the builder's layers for later runs
    branches: [main, master]

permissions:
  contents: read

concurrency:
  group: testbed-${{{{ github.ref }}}}
  cancel-in-progress: true

jobs:
  # It builds once, however many jobs test the images.
  build:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: {action}
        with:
          stack: "{stack}"
          stacks: {folder}
          build: true
          builds: builds
  e2e:
    needs: build
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: {action}
        with:
          stack: "{stack}"
          stacks: {folder}
          builds: builds
          command: kubectl get pods --all-namespaces # your tests go here
      - name: Show what the pull request changes
        if: ${{{{ !cancelled() && github.event_name == 'pull_request' }}}}
        env:
          BASE: ${{{{ github.event.pull_request.base.sha }}}}
        run: testbed diff {stack} --stacks {folder} --base "$BASE" --markdown >>"$GITHUB_STEP_SUMMARY"
"""


def _action() -> str:
    """This release as an action, if pip installed it from GitHub."""
    with suppress(metadata.PackageNotFoundError):
        origin = json.loads(metadata.distribution("testbed").read_text("direct_url.json") or "{}")
        found = re.search(r"github\.com[/:]([\w.-]+/[\w.-]+?)(\.git)?/?$", origin.get("url", ""))
        if found and (commit := dig(origin, "vcs_info.commit_id")):
            return f"{found[1]}@{commit}"
    return _NO_ACTION


def _create(path: Path, text: str) -> bool:
    path.parent.mkdir(parents=True, exist_ok=True)
    with suppress(FileExistsError), path.open("x", encoding="utf-8") as file:
        return file.write(text) > 0
    return False


def _section(heading: str, lines: list[str]) -> list[str]:
    return ["", heading, *(f"  {line}" for line in lines)] if lines else []


def write(checkout: Path, ask: Ask | None = None) -> list[str]:
    """Returns what to tell the user."""
    if not checkout.is_dir():
        raise Refusal(f"{checkout} is not a folder. Give your project's top folder.")
    project = Checkout(checkout.resolve())
    for folder in (STACKS, *_WORKFLOW.parents):
        if os.path.lexists(project.root / folder) and not (project.root / folder).is_dir():
            raise Refusal(f"{checkout / folder} is in the way: it has to be a folder. Move it.")
    action, name = _action(), project.name
    stack_file = STACKS / f"Pulumi.{name}.yaml"
    # Nobody is asked about a file that will be kept.
    choices = Choices(None if os.path.lexists(project.root / stack_file) else ask)
    stack = stack_text.text(name, draft.settings(project, choices))
    texts = {stack_file: stack, _WORKFLOW: _WORKFLOW_TEXT.format(action=action, stack=name, folder=STACKS)}
    written = [path for path, text in texts.items() if _create(project.root / path, text)]
    chosen, doubts = (choices.chosen, choices.doubts) if stack_file in written else ([], [])
    if _WORKFLOW in written:
        doubts.append(f"In {_WORKFLOW}, give `command` your tests. They must use the cluster that KUBECONFIG names.")
        if action == _NO_ACTION:
            doubts.append(f"In {_WORKFLOW}, replace {_NO_ACTION} with testbed's repository and a commit.")
        if any((folder / ".git").exists() for folder in project.root.parents) and not (project.root / ".git").exists():
            doubts.append("GitHub reads workflows only at the repository's top. Move it there, and mend its paths.")
    flags = name if project.root == Path.cwd() else f"{name} --stacks {shlex.quote(str(checkout / STACKS))}"
    return [
        *(f"Wrote {path}" if path in written else f"Kept {path}, which exists already" for path in texts),
        *_section("Chosen:", [f"- {line}" for line in chosen]),
        *_section("To check:", [f"- {line}" for line in doubts]),
        *_section("Next:", [f"testbed check {flags}", f"testbed up {flags}"]),
    ]
