"""Helm ignores a key that it does not know."""

# Read by the real charts' templates, or by their sub-charts', though values.yaml has no default for them.
READ_BUT_UNDECLARED = {
    *(f"{name}.resources" for name in ("operator", "admission", "binder", "podgrouper", "scheduler")),
    *("podgroupcontroller.resources", "queuecontroller.resources"),
    "node-feature-discovery.master.resources",
    "config.scheduler.defaultProfileName",
    "jobset.controller",
}


def unknown_keys(values, declared, path=""):
    for key, value in values.items():
        if key not in declared:
            yield from {path + key} - READ_BUT_UNDECLARED
        elif isinstance(value, dict) and declared[key]:  # an empty default takes anything
            yield from unknown_keys(value, declared[key], f"{path}{key}.")
