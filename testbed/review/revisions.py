"""Takes the snapshots of two revisions, each from a copy of its own and in a process of its own."""

import json
import sys
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

from testbed.ci import matrix
from testbed.ci.suites import Suites
from testbed.clients import git, shell
from testbed.config.stacks import Stack
from testbed.core.data import Data
from testbed.core.errors import Refusal
from testbed.core.home import PROJECT
from testbed.review import unused
from testbed.review.diff import Diff, Revision, View, compare
from testbed.review.planning import select

# -c keeps the folder that we are in, which may hold another revision of this package, off the import path.
_PROGRAM = "import sys; del sys.path[0]; from testbed.review.snapshot import main; main()"


def _repository(chosen: list[Stack], folder: Path | None) -> Path:
    roots = {git.top(checkout) for stack in chosen if (checkout := stack.settings.checkout)}
    if len(roots) > 1:
        raise Refusal("These stacks have different checkouts as their source. Compare them one at a time.")
    if not (roots or folder or (PROJECT / ".git").exists()):
        raise Refusal("There is nothing to compare. Give --source CHECKOUT or --stacks DIR.")
    return roots.pop() if roots else git.top(folder or PROJECT)


def _variants(
    chosen: list[Stack], assignments: Sequence[str], folder: Path | None, suites: str | None
) -> dict[str, list[list[str]]]:
    """For each stack, the other settings that a pull request's suites run it with."""
    shipped = {path.stem: path for path in PROJECT.glob("suites/*.yaml")}
    # The shipped suites are written for the shipped stacks.
    workloads = {stack.settings.workload for stack in chosen if stack.file and stack.file.parent == PROJECT / "stacks"}
    paths = (
        [shipped.get(suites, Path(suites))] if suites else [shipped[one] for one in sorted(workloads & set(shipped))]
    )
    seen = {stack.name: [stack.settings] for stack in chosen}
    found: dict[str, list[list[str]]] = {}
    for row in (row for path in paths for row in matrix.rows(Suites.read(path), folder if suites else None)):
        own = [line for line in row["set"].splitlines() if not line.startswith("kubernetes=")]
        if row["stack"] not in seen or not own:
            continue
        try:
            settings = Stack.fresh(row["stack"], [*own, *assignments], folder).settings
        except Refusal:  # --set contradicts this suite
            continue
        if settings not in seen[row["stack"]]:
            seen[row["stack"]].append(settings)
            found.setdefault(row["stack"], []).append(own)
    return found


def _revision(answer: Data) -> Revision:
    if "stacks" in answer:
        return Revision({}, "its testbed is older than 0.2.0")
    if "views" not in answer:
        return Revision({}, answer.get("error", ""))
    values = answer["values"]

    def view(given: Data) -> View:
        things, sources = (
            {name: values[at] for name, at in given.get(key, {}).items()} for key in ("things", "sources")
        )
        return View(things, sources, given.get("error", ""))

    left_out = dict(note.split(" is left out. ", 1) for note in answer.get("notes", []))
    return Revision({(one["stack"], *one["set"]): view(one) for one in answer["views"]}, left_out=left_out)


def between(
    base: str, names: Sequence[str], assignments: Sequence[str], folder: Path | None, suites: str | None = None
) -> Diff:
    """What the work tree has changed since it parted from the base."""
    chosen = select(names, assignments, folder)
    root = _repository(chosen, folder)
    fork, changed = git.fork(root, base), git.changed(root, base)
    variants = _variants(chosen, assignments, folder, suites)

    def snapshot(tree: Path) -> Data:
        def moved(path: Path) -> Path:
            return tree / path.resolve().relative_to(root) if path.resolve().is_relative_to(root) else path.resolve()

        is_own = root == PROJECT.resolve()
        if is_own and not (tree / "testbed/review/snapshot.py").exists():
            return {}
        checkouts = {stack.settings.checkout for stack in chosen}
        source = [f"source={moved(checkout)}" for checkout in checkouts if checkout and len(checkouts) == 1]
        order = {
            "names": list(names),
            "assignments": [*assignments, *source],
            "stacks": folder and str(moved(folder)),
            "variants": variants,
            "root": str(tree),
            "changed": [str(tree / path) for path in changed],
        }
        env = shell.environ({"PYTHONPATH": str(tree)} if is_own else {})
        output = shell.run(sys.executable, "-c", _PROGRAM, stdin=json.dumps(order), env=env)
        return dict(json.loads(output.replace(json.dumps(str(tree))[1:-1], json.dumps(str(root))[1:-1])))

    with TemporaryDirectory() as scratch, ThreadPoolExecutor(2) as pool:
        trees = [Path(scratch).resolve() / name for name in ("base", "work")]
        git.export_commit(root, fork, trees[0])
        git.export_work_tree(root, trees[1])
        answers = list(pool.map(snapshot, trees))
    diff = compare(_revision(answers[0]), _revision(answers[1]), base, root, has_own_suites=bool(suites))
    used = {path for answer in answers for path in answer.get("used", [])}
    diff.unreached = sorted({path for path in changed if str(root / path) not in used})
    if all("written" in answer for answer in answers):
        # If no stack changes, then a manifest that they read has not changed them either.
        idle = set(diff.unreached if diff.changes else changed)
        old, new = ({path: one for path, one in answer["written"].items() if path in idle} for answer in answers)
        diff.unused = sorted(unused.compare(old, new), key=lambda change: change.file)
    return diff
