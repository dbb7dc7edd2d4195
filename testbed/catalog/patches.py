"""An add-on's patches. kustomize applies them."""

import re
from pathlib import Path

from testbed.catalog.contracts import Site
from testbed.catalog.model import Part
from testbed.config.addons import Addon, Patch
from testbed.core import built_images, objects, patching, yamlfile
from testbed.core.data import Data, dig, to_json, with_variables
from testbed.core.errors import Refusal, suggestion


def _documents(site: Site, addon: Addon, patch: Patch) -> list[object]:
    if patch.path and not site.reader.exists(Path(patch.path)):
        raise Refusal(f"Add-on {addon.name}: {patch.path} does not exist. Paths start at the stack file's folder.")
    given = site.reader.text(Path(patch.path)) if patch.path else patch.patch
    documents = (
        yamlfile.documents(given, patch.path or f"a patch of {addon.name}") if isinstance(given, str) else [given]
    )
    return list(with_variables(documents, addon.variables))


def _target(addon: Addon, document: object, items: list[Data]) -> Data:
    """That which a patch names itself. It may leave out the namespace, as the object's own file may."""
    kind, name, place = (dig(document, path) for path in ("kind", "metadata.name", "metadata.namespace"))
    if not (kind and name):
        raise Refusal(f"Add-on {addon.name}: a patch has no kind and metadata.name. Give it those, or a `target`.")
    alike = [one for one in items if one["kind"] == kind and place in (None, dig(one, "metadata.namespace"))]
    if name not in (names := [one["metadata"]["name"] for one in alike]):
        raise Refusal(
            f"Add-on {addon.name}: a patch names the {kind} {name}, which it lacks. {suggestion(name, names)}"
        )
    return {"kind": kind, "name": re.escape(name)} | ({"namespace": place} if place else {})


def apply(site: Site, addon: Addon, part: Part) -> None:
    """A chart's objects have the built images by now, since its edits are made again to what Helm renders."""
    charted = list(part.chart.rendered) if part.chart else []
    patches = [
        {"patch": to_json(document), "target": patch.target or _target(addon, document, [*part.objects, *charted])}
        for patch in addon.patches
        for document in _documents(site, addon, patch)
    ]
    kinds = [dig(one, "target.kind", ".*") for one in patches]

    def is_reached(item: Data) -> bool:
        return any(re.fullmatch(kind, item["kind"]) if re.fullmatch(r"\w+", kind) else True for kind in kinds)

    # Two hooks of a chart may have one name, which kustomize refuses.
    reached = list({objects.key(item): item for item in [*part.objects, *charted] if is_reached(item)}.values())
    results = site.reader.patched(reached, patches) if reached else []
    if patches and all(objects.body(item) == result for item, result in zip(reached, results, strict=True)):
        site.notes.append(f"{addon.name}: its patches change nothing. Check each `target`.")
    of_chart = set(map(id, charted))
    for item, result in zip(reached, results, strict=True):
        if result and id(item) in of_chart:
            built_images.put_in([result], site.built)
        edits = list(patching.between(objects.body(item), result)) if result else patching.DROP
        if part.chart and id(item) in of_chart and edits:
            part.chart.edit(item, edits, site.notes)
        else:
            patching.apply(item, edits) if result else part.objects.remove(item)
