"""`kubectl apply` takes a list that names an entry twice. A server-side apply does not, so the list is folded first."""

from testbed.core import objects
from testbed.core.data import Data


def _variables(env: list[Data]) -> list[Data]:
    """The last of a name wins. Those in between keep the value that they would have seen."""
    env, last = [dict(one) for one in env], {one.get("name"): place for place, one in enumerate(env)}
    earlier, kept = dict[str, str](), []
    for place, one in enumerate(env):
        name = one.get("name", "")
        for reference, value in earlier.items() if isinstance(one.get("value"), str) else ():
            one["value"] = one["value"].replace(reference, value)
        earlier.pop(f"$({name})", None)
        if last.get(name, place) == place:
            kept.append(one)
        elif "valueFrom" not in one:
            earlier[f"$({name})"] = str(one.get("value") or "")
        elif any(f"$({name})" in str(later.get("value")) for later in env[place + 1 : last[name] + 1]):
            earlier[f"$({name})"] = f"$({name}_{place})"
            kept.append(one | {"name": f"{name}_{place}"})
    return kept


def fold(item: Data) -> None:
    if not objects.is_workload(item):
        return
    for container in objects.containers([item]):
        if env := container.get("env"):
            container["env"] = _variables(env)
        if isinstance(ports := container.get("ports"), list) and all(isinstance(one, dict) for one in ports):
            by_number = {str([one.get("containerPort"), one.get("protocol", "TCP")]): one for one in ports}
            container["ports"] = list(by_number.values())
    for pod in objects.pod_specs([item]):
        if isinstance(given := pod.get("imagePullSecrets"), list):
            pod["imagePullSecrets"] = list({str(one): one for one in given}.values())
        if isinstance(given := pod.get("hostAliases"), list) and all(isinstance(one, dict) for one in given):
            names: dict[str, list[str]] = {}
            for one in given:
                names.setdefault(str(one.get("ip")), []).extend(one.get("hostnames") or [])
            pod["hostAliases"] = [{"ip": ip, "hostnames": hostnames} for ip, hostnames in names.items()]
