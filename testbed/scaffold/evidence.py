"""Gathers what a project's Makefiles, scripts, workflows and tool files say."""

from collections.abc import Iterator
from pathlib import Path

from testbed.scaffold import commands, scripts, tools
from testbed.scaffold.checkout import Checkout, is_sample
from testbed.scaffold.claims import Claim, Source, Trust, UsesKo
from testbed.scaffold.scripts import Command

_TOOLS = {"skaffold.yaml": tools.skaffold, "Tiltfile": tools.tilt, "chartpress.yaml": tools.chartpress}
# A longer one is a generated installer.
_LONGEST_SCRIPT = 200_000


def _entries(checkout: Checkout, own: list[Path]) -> Iterator[tuple[Source, Claim | Command]]:
    for file in own:
        if file.name in _TOOLS:
            yield from ((claim.source, claim) for claim in _TOOLS[file.name](checkout, file))
        elif file.name in ("Makefile", "GNUmakefile") or file.suffix == ".mk":
            # Below a top Makefile, another one is about a part of the project.
            is_part = file.suffix != ".mk" and file.parent != Path() and Path("Makefile") in own
            for one in scripts.make(checkout, file):
                trust = Trust.MENTIONS if is_part else Trust.of(one.target)
                yield Source(trust, f"{file}, target {one.target}"), one
    for file in checkout.workflows:
        yield from tools.workflow(checkout, file)


def _script(checkout: Checkout, file: Path, environment: dict[str, str]) -> list[Command]:
    text = checkout.text(file)
    if len(text) > _LONGEST_SCRIPT:
        return []
    first = text.partition("\n")[0] if text.startswith("#!") else ""
    if file.suffix == ".py" or "python" in first:
        return list(scripts.python(checkout, file))
    is_shell = file.suffix == ".sh" or "sh" in first
    return list(scripts.shell(checkout, text, file.parent, environment)) if is_shell else []


def gather(checkout: Checkout) -> list[Claim]:
    """The most trusted first. A script is trusted as much as what calls it."""
    own = [file for file in checkout.files if not is_sample(file)]
    entries = list(_entries(checkout, own))
    found: list[Claim] = [UsesKo(Source())] if checkout.find(".ko.yaml", Path()) else []
    unread = set(own)
    for trust in Trust:
        waiting = [entry for entry in entries if entry[0].trust == trust]
        named = (file for file in own if file.suffix == ".sh" or file.name == "conftest.py")
        waiting += [(Source(trust), Command([str(file)], (Path(),))) for file in named if Trust.of(file) == trust]
        for source, one in waiting:  # it grows by each script that is called
            if not isinstance(one, Command):
                found.append(one)
                continue
            found += commands.claims(checkout, source, one)
            if (file := checkout.find(one.words[0], *one.folders)) and file in unread:
                unread.remove(file)
                waiting += [(Source(trust, str(file)), inner) for inner in _script(checkout, file, one.environment)]
    return found
