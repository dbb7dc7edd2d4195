"""The proxy that nodes pull through, and the names that they must reach without it."""

import json
import os
from contextlib import suppress
from pathlib import Path

from testbed.clients.engine import Engine
from testbed.clusters import registry
from testbed.core.data import Data, dig

_IN_DOCKER_CONFIG = {"HTTP_PROXY": "httpProxy", "HTTPS_PROXY": "httpsProxy", "NO_PROXY": "noProxy"}


def _docker_config(engine: Engine) -> Data:
    with suppress(OSError, ValueError):
        if engine.program == "docker":
            file = Path(engine.address.get("DOCKER_CONFIG") or Path.home() / ".docker", "config.json")
            return dict(dig(json.loads(file.read_bytes()), "proxies.default", {}))
    return {}


def variables(engine: Engine, cluster: str, direct: list[str]) -> dict[str, str]:
    """None without a proxy. As in kind, the shell's comes before the one that Docker gives its containers."""
    found = {name: os.environ.get(name) or os.environ.get(name.lower(), "") for name in _IN_DOCKER_CONFIG}
    if not (found["HTTP_PROXY"] or found["HTTPS_PROXY"]):
        config = _docker_config(engine)
        found = {name: found[name] or config.get(key, "") for name, key in _IN_DOCKER_CONFIG.items()}
    if not (found["HTTP_PROXY"] or found["HTTPS_PROXY"]):
        return {}
    stores = [f"{cluster}-images", *(f"{cluster}-cache-{index}" for index in range(8))]
    own = [registry.container(cluster), registry.ADDRESS.partition(":")[0], *stores, *direct]
    if found["NO_PROXY"].strip() != "*":
        found["NO_PROXY"] = ",".join(filter(None, [found["NO_PROXY"], *own]))
    return {spelt: value for name, value in found.items() if value for spelt in (name, name.lower())}
