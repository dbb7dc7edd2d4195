"""Formats 1 and 2 kept a file for each fact. Their inventories and baselines are read as they are."""

import time
from datetime import datetime
from pathlib import Path

import msgspec

from testbed.core.data import Data, digest
from testbed.state import files
from testbed.state.records import Phase, Record

_NAMES = (
    *("claim", "cluster", "last-up", "boots", "declared", "failure", "outputs", "instance", "run", "images"),
    *("existing", "lease", "format-1", "made"),
)


# What the default and a bare minor version stood for. They recorded only a digest that covers the version.
KUBERNETES = ("1.35.0", "1.34.0", "1.36.1")


def _read(folder: Path, name: str) -> Data:
    return files.read(folder / f"{name}.json", Data) or {}


def phase(folder: Path) -> Phase:
    claim, cluster, last = (_read(folder, name) for name in ("claim", "cluster", "last-up"))
    if not claim:  # the guard deleted it first
        return Phase.REMOVING if cluster else Phase.ABSENT
    if cluster.get("generation") != claim["generation"] and not _read(folder, "existing"):
        return Phase.CLAIMED
    return Phase.READY if "surroundings" in last else Phase.INSTALLING


def _identity(identity: dict[str, str]) -> dict[str, str]:
    """Format 1 listed the parts, and no version of them."""
    scheduler = next((name for name in ("kai", "volcano") if f"part {name}" in identity), "default")
    kept = {name: value for name, value in identity.items() if not name.startswith("part ")}
    return ({"scheduler": scheduler} if kept != identity else {}) | kept


def _with_charts(identity: dict[str, str]) -> list[str]:
    """Format 1 kept only a digest of each part: its identity, whether it was large, and whether it had a chart."""
    plain: list[object] = [None, [None, []], [None, ["volcano"]]]
    chartless = [digest(one, is_large, False) for one in plain for is_large in (False, True)]
    parts = {name.removeprefix("part "): one for name, one in identity.items() if name.startswith("part ")}
    return [name for name, one in parts.items() if one not in chartless]


def _windows(baseline: Data) -> list[tuple[float, float]]:
    if baseline and not baseline.get("since"):
        return []
    began = datetime.fromisoformat(baseline["since"].replace("Z", "+00:00")).timestamp() if baseline else 0
    return [(began, time.time())]


def record(folder: Path) -> Record:
    old = {name: _read(folder, name) for name in _NAMES}
    claim, cluster, last = old["claim"], old["cluster"], old["last-up"]
    nodes, generation = claim.get("nodes", []), claim.get("generation") or cluster.get("generation", "")
    is_k3d = any(node.startswith("k3d-") for node in nodes)
    # An `up` that was about to make another cluster had already recorded that one's identity.
    identity = last.get("identity", {}) if last.get("generation", generation) == generation else {"cluster shape": ""}
    if "/" in claim.get("stack", ""):  # in somebody's own program, each component's share was recorded as its default
        identity = {name: value for name, value in identity.items() if name == "cluster shape"}
    applied = [title for path in folder.glob("applied-*.json") for title in _read(folder, path.stem).get("objects", [])]
    titles = [*old["made"].get("objects", []), *applied]
    fields = {
        "stack": claim.get("stack", ""),
        "instance": old["instance"] or None,
        "project": old["instance"].get("stacks") or "",
        "is_temporary": bool(old["run"]),
        "driver": "existing" if old["existing"] else "k3d" if is_k3d else "kind",
        "location": old["existing"] or None,
        "lease": old["lease"] or None,
        "generation": generation,
        "identity": _identity(identity),
        "layout": {"nodes": nodes, "hosts": claim.get("hosts", nodes), "schedulable": claim.get("takers", nodes)},
        "made": cluster,
        "boots": old["boots"].get("started"),
        "image_server": old["images"],
        "last_up": {"program": last.get("program", 0)},
        "windows": _windows(_read(folder, "baseline")),
        "has_doubtful_baseline": bool(cluster) and not _read(folder, "baseline"),
        "parts": old["declared"].get("parts"),
        "failure": old["failure"] or None,
        "outputs": old["outputs"].get("outputs", {}),
        "variables": old["outputs"].get("variables", {}),
        "inheritance": {"titles": titles, "is_format_1": claim.get("format") == 1} if generation else None,
        "retained_releases": _with_charts(last.get("identity", {})) or old["format-1"].get("parts", []),
    }
    return msgspec.convert(fields, Record)


def clear(folder: Path) -> None:
    """Once the new record is written."""
    for path in [*(folder / f"{name}.json" for name in _NAMES if name != "cluster"), *folder.glob("applied-*.json")]:
        path.unlink(missing_ok=True)
