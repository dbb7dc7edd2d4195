"""Manifests that no stack shows, and an add-on's settings that no object shows."""

import json
from dataclasses import asdict

from testbed.core import objects
from testbed.review import report
from tests.support.files import edit, stack, write
from tests.unit.test_diff import CHART, RBAC, diff, repository, thing


def test_manifests_that_no_stack_uses_are_shown_and_keep_their_secrets(tmp_path):
    def files(word):
        secret = objects.make("v1", "Secret", "s", stringData={"a": f"tulip-{word}"})
        rules = [{"apiGroups": [""], "resources": ["pods"], "verbs": [word]}]
        operation = {"op": "add", "path": "/data/a", "value": f"tulip-op-{word}"}
        return {
            "used.yaml": [thing(), objects.make("v1", "Secret", "used", stringData={"a": "tulip-used"})],
            "extra/role.yaml": objects.make(RBAC, "ClusterRole", "r", rules=rules),
            "extra/secret.yaml": [secret, thing(copy=f"tulip-used {word}")],
            "extra/words.env": f"a=tulip-env-{word}\n",
            "extra/operations.yaml": json.dumps([operation]),
            "extra/kustomization.yaml": {
                "namePrefix": word,
                "configMapGenerator": [{"name": "c", "literals": [f"password=tulip-map-{word}"]}],
                "secretGenerator": [{"name": "g", "literals": [f"a=tulip-literal-{word}"], "envs": ["words.env"]}],
                "patches": [{"patch": f"stringData:\n  a: tulip-patch-{word}\n"}, {"path": "operations.yaml"}],
            },
            "chart/Chart.yaml": CHART,
            "chart/values.yaml": {"word": f"tulip-value-{word}"},
            "chart/templates/a.yaml": "{{ if .Values.on }}\napiVersion: v1\nkind: Secret\nmetadata:\n"
            f"  name: {{{{ .Release.Name }}}}\ntype: {word}\nstringData:\n  a: tulip-template-{word}\n{{{{ end }}}}\n",
            "chart/templates/b.yaml": "apiVersion: v1\n{{ if .Values.on }}\nkind: Secret\n{{ else }}\nkind: ConfigMap\n"
            f"{{{{ end }}}}\nmetadata: {{name: b}}\ndata: {{a: tulip-either-{word}}}\n",
            "notes.yaml": {"no": f"manifest {word}"},
        }

    root = repository(tmp_path / "r", {"manifests": "used.yaml"}, files("get"))
    found = diff(write(root, files("list")))
    text = report.text(found)
    assert not found.changes and "No change" not in text and "tulip" not in json.dumps(asdict(found))
    assert {one.file for one in found.unused} == set(found.unreached) - {"notes.yaml"}
    assert "@@ no stack: extra/role.yaml @@\n~ ClusterRole r\n    rules (gained)\n+     list: pods\n" in text
    assert '~ Secret {{ .Release.Name }}\n    type\n-     "get"\n' in text and "    namePrefix\n" in text
    assert "~ words.env changes in text that cannot be masked" in text


def test_an_object_that_is_read_but_not_installed_is_still_a_change(tmp_path):
    other = objects.make("v1", "ConfigMap", "other", data={"a": "old"})
    drop = {"patch": {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "other"}, "$patch": "delete"}}
    root = repository(tmp_path / "r", {"manifests": "all.yaml", "patches": [drop]}, {"all.yaml": [thing(), other]})
    edit(root / "all.yaml", "a: old", "a: new")
    assert report.text(diff(root)).splitlines()[:3] == ["@@ no stack: all.yaml @@", "~ ConfigMap other", "    data.a"]


def test_each_key_of_an_add_on_shows_as_the_stack_spells_it(tmp_path):
    def addon(n):
        return {
            "manifests": "all.yaml",
            "variables": {"SIZE": f"size-{n}", "DB_PASS": f"tulip-{n}"},
            "patches": [{"patch": thing(extra=n)}],
            "commands": [
                {"run": ["seed", f"--rows={n}", "--token", f"tulip-flag-{n}"], "inputs": ["seed"]},
                {"run": ["generate"], "when": "before", "inputs": ["absent"], "dir": f"dir-{n}"},
            ],
            "forward": [{"service": "web", "port": f"80{n}"}],
            "upgradeFrom": {"manifests": f"v{n}.yaml", "patches": [{"patch": {"data": {"a": f"tulip-patch-{n}"}}}]},
            "images": [
                {"name": "tagged", "context": "app", "command": ["make"], "tags": [f"t{n}"]},
                {"name": "made", "context": "app", "command": ["make", f"goal-{n}"], "inputs": ["main"]},
                {"name": "still", "context": "app", "command": ["make"], "inputs": ["main"]},
            ],
        }

    files = {"all.yaml": thing(size="${SIZE}"), "seed/rows": "1", "app/main": "1", "dir-1/a": "", "dir-2/a": ""}
    root = repository(tmp_path / "r", addon(1), files)
    write(root, {"Pulumi.s.yaml": stack(workload="none", addons=[{"name": "web", **addon(2)}]), "seed/rows": "2"})
    found = diff(root)
    changes = {(one.object, one.action): {it.path: it.after for it in one.fields} for one in found.changes}
    assert changes.pop(("Variables of web", "changed")).keys() == {"SIZE", "DB_PASS"}
    assert changes.pop(("upgradeFrom of web", "changed"))["manifests[0]"] == "v2.yaml"
    commands = changes.pop(("Commands of web", "changed"))
    assert commands["[0].run"].startswith("seed --rows=2 --token") and commands["[1].dir"] == "dir-2"
    assert changes == {
        ("Thing web/one", "changed"): {"size": "size-2", "extra": 2},
        ("Commands of web", "rerun"): {},
        ("Forwards of web", "changed"): {"WEB_ADDRESS.port": "802"},
        ("Image tagged", "changed"): {"tags[0]": "tagged:t2"},
        ("Image made", "rebuilt"): {"command[1]": "goal-2"},
    }
    said = json.dumps(asdict(found))
    assert "tulip" not in said and str(tmp_path) not in said and not found.unreached
    assert "~ Commands of web would run again\n    because of seed/rows\n" in report.text(found)
