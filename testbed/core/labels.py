"""The label and the annotation by which an object is known for one environment's."""

from testbed.core import objects
from testbed.core.data import Data, dig, merged

ENVIRONMENT = "testbed/environment"
# A copy of one of our objects has the label too, but not the name that this annotation holds.
ORIGINAL = "testbed/original"
# On a Namespace or a CRD that had to stay, the stack that made it.
LEFT = "testbed/left"
# On what a proof makes, the part that it proves.
PROOF = "testbed/proof"
# On a pod whose Secrets changed while it started, their digest.
SECRETS = "testbed/secrets"


def namespace(environment_id: str) -> str:
    """The environment's own, for its proofs and its tests."""
    return f"testbed-{environment_id}"


def annotation(item: Data, name: str) -> str:
    return str(dig(item, "metadata.annotations", {}).get(name, ""))


def label(item: Data, name: str) -> str:
    return str(dig(item, "metadata.labels", {}).get(name, ""))


def _identity(item: Data, name: str) -> str:
    return "/".join([objects.group(item), item["kind"], dig(item, "metadata.namespace", ""), name])


def of(item: Data, environment_id: str) -> Data:
    original = _identity(item, dig(item, "metadata.name") or dig(item, "metadata.generateName", ""))
    return {"labels": {ENVIRONMENT: environment_id}, "annotations": {ORIGINAL: original}}


def marked(item: Data, environment_id: str) -> Data:
    return merged(item, {"metadata": of(item, environment_id)})


def unmarked(item: Data) -> Data:
    metadata = dict(item["metadata"])
    for section, name in (("labels", ENVIRONMENT), ("annotations", ORIGINAL)):
        if rest := {key: value for key, value in (metadata.pop(section, None) or {}).items() if key != name}:
            metadata[section] = rest
    return item | {"metadata": metadata}


def is_revision(live: Data) -> bool:
    """Whether it is a Secret in which Helm keeps a release."""
    name = f"sh.helm.release.v1.{label(live, 'name')}.v{label(live, 'version')}"
    return objects.is_a(live, "", "Secret") and live["metadata"]["name"] == name


def carries(live: Data, environment_id: str, original: str = ORIGINAL) -> bool:
    if not environment_id or label(live, ENVIRONMENT) != environment_id:
        return False
    words = (annotation(live, original) or "///").split("/", 3)
    if not dig(live, "metadata.namespace"):  # whoever marked it may have taken its kind for one that has a namespace
        words[2:3] = [""]
    names = filter(None, [live["metadata"]["name"], dig(live, "metadata.generateName")])
    return is_revision(live) or "/".join(words) in (_identity(live, name) for name in names)
