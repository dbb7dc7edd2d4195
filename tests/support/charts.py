"""Charts. Helm ignores a key that it does not know."""

import json

import yaml

from tests.support.files import write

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


def give_trainer_a_chart(user, checkout):
    """A small one, made of the rendered manifests."""
    rendered = user.testbed("render", "--set=runtimes=torch-distributed").stdout.split("---\n# Part: ")
    items = [yaml.load(text.partition("\n")[2], yaml.CSafeLoader) for text in rendered if text.startswith("trainer\n")]
    templates = yaml.dump_all([one for one in items if one["kind"] not in ("CustomResourceDefinition", "Namespace")])
    files = {
        "Chart.yaml": {"apiVersion": "v2", "name": "kubeflow-trainer", "version": "0.0.1"},
        "crds/all.json": "\n---\n".join(json.dumps(one) for one in items if one["kind"] == "CustomResourceDefinition"),
        "templates/all.yaml": templates.replace("manager:v2.3.0", "manager:{{ .Values.image.tag }}"),
        "templates/runtimes.yaml": '{{ if .Values.runtimes.defaultEnabled }}{{ fail "runtimes are on" }}{{ end }}',
    }
    write(checkout / "charts/kubeflow-trainer", files)
