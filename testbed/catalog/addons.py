"""A project's own images, charts and manifests."""

import re
import shlex
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from testbed.catalog import builds, install, patches
from testbed.catalog.contracts import Site
from testbed.catalog.model import NODES, Chart, Part
from testbed.config.addons import Addon, AddonImage
from testbed.core import built_images, late, objects, patching
from testbed.core.data import Data, merged, nested, walk, with_texts, with_variables
from testbed.core.errors import Refusal, suggestion
from testbed.core.images import split_image
from testbed.steps.commands import RunCommand
from testbed.steps.forward import Forward
from testbed.steps.proof import Prove
from testbed.steps.waits import Current, Reaches

_EARLINESS = ["", "workload", "nodes"]


def _path(site: Site, addon: Addon, text: str) -> Path:
    if re.match(r"https?://", text):
        return site.reader.file(text)
    if not site.reader.exists(Path(text)):
        raise Refusal(f"Add-on {addon.name}: {text} does not exist. Paths start at the stack file's folder.")
    return Path(text)


def _declared(site: Site, addon: Addon) -> list[Data]:
    items = [item for text in addon.manifests for item in site.reader.manifests(_path(site, addon, text))]
    for text in addon.kustomize:
        is_local = Path(text).is_absolute()
        items += site.reader.kustomize(_path(site, addon, text) if is_local else site.reader.remote_kustomization(text))
    return items


def _fill(addon: Addon, items: list[Data]) -> list[Data]:
    for item in items if addon.variables else []:
        filled = with_variables(item, addon.variables)
        item.clear()
        item.update(filled)
    return items


def _once(items: list[Data]) -> list[Data]:
    """Two files may hold the same object, and two kustomizations share a base, as long as they agree."""
    first: dict[str, Data] = {}
    return [
        item
        for item in items
        if (other := first.setdefault(objects.key(item), item)) is item or objects.body(other) != objects.body(item)
    ]


def _chart(site: Site, addon: Addon, namespace: str, own: list[Data]) -> Chart:
    if addon.has_repository:
        folder = site.reader.remote_chart(addon.chart, addon.version)
    else:
        folder = _path(site, addon, addon.chart)
    files = [site.reader.values(_path(site, addon, text)) for text in addon.values_files]
    tags = [nested(one.tag_value, split_image(site.built[one.name])[1]) for one in addon.images if one.tag_value]
    values = merged(*with_variables([*files, addon.values], addon.variables), *tags)
    chart = install.release(site, addon.name, folder, addon.name, namespace, values, own)
    install.use_builds_in_chart(site, chart, site.built)
    return chart


def _use_ko(site: Site, addon: Addon, part: Part, proof: list[Data]) -> None:
    """Replaces each `ko://` reference. One that `images` does not list is built from its file's Go module."""
    charted = part.chart.rendered if part.chart else []
    for item in (item for item in [*part.objects, *charted, *proof] if not objects.is_crd(item)):
        wanted = {one for one in walk(item) if isinstance(one, str) and re.fullmatch(r"ko://[\w./-]+", one)}
        is_charted = bool(wanted) and any(item is one for one in charted)
        for name in sorted(one for one in wanted if builds.ko_name(one) not in site.built):
            file = Path(addon.chart, "Chart.yaml") if is_charted else Path(item[objects.ORIGIN])
            if not (module := next((one for one in file.parents if site.reader.exists(one / "go.mod")), None)):
                raise Refusal(f"{file} names {name}, and is in no Go module. List it under `images`, with a `context`.")
            found = addon.model_copy(
                update={"images": [AddonImage.model_validate({"name": name, "context": str(module)})]}
            )
            part.builds += builds.of(site, addon.name, builds.with_ko(found).images)
        if wanted:
            after = with_texts(item, lambda text: site.built[builds.ko_name(text)] if text in wanted else text)  # noqa: B023
            edits = list(patching.between(item, after))
            part.chart.edit(item, edits, site.notes) if part.chart and is_charted else patching.apply(item, edits)


def _export(site: Site, addon: Addon) -> None:
    planned = with_variables(addon.env, addon.variables)
    install.put_builds_in(site, [{"apiVersion": "v1", "kind": "ConfigMap", "data": dict(planned)}], site.built)
    forwards = {one.variable: late.FORWARD + addon.name for one in addon.forward}
    for name, value in (built_images.in_variables(planned, site.built) | forwards).items():
        if site.variables.setdefault(name, value) != value:
            raise Refusal(f"Add-on {addon.name}: env: the stack already exports another {name}. Rename one.")


def _commands(site: Site, addon: Addon) -> list[RunCommand]:
    outputs = {"namespace": site.namespace, "scheduler_name": site.scheduler.name, "queue": site.scheduler.queue}
    own = built_images.in_variables(addon.variables, site.built)
    variables = own | site.variables
    variables |= {f"TESTBED_OUT_{name.upper()}": value for name, value in outputs.items()}
    return [
        RunCommand(
            with_variables(one.run, own),
            one.dir,
            variables,
            one.timeout,
            site.reader.digest(Path(one.dir), one.inputs) if one.inputs else "",
        )
        for one in addon.commands
        if one.when == "after"
    ]


def _proof_keys(part: Part) -> set[str]:
    return {objects.key(item) for task in part.ready if isinstance(task, Prove) for item in task.objects}


def _without_ungenerated(site: Site, addon: Addon) -> Addon:
    """Only `up` runs a generator, so any other verb may meet a checkout without what that writes."""
    missing = [one for one in addon.paths if not site.reader.exists(Path(one))]
    if not (missing and any(one.when == "before" for one in addon.commands)) or site.has_generated:
        return addon
    site.notes.append(f"{addon.name}: {', '.join(missing)} is left out, since its generator has not run.")
    kept: Data = {
        key: [one for one in getattr(addon, key) if one not in missing]
        for key in ("manifests", "kustomize", "values_files")
    }
    return addon.model_copy(update=kept | {key: "" for key in ("chart", "proof") if getattr(addon, key) in missing})


def parts(addon: Addon, may_be_network: bool, site: Site) -> list[Part]:
    addon, namespace = _without_ungenerated(site, builds.with_ko(addon)), addon.namespace or addon.name
    after = [*([NODES] if addon.before == "nodes" or may_be_network else site.earlier), *addon.after]
    part = Part(addon.name, after, builds.of(site, addon.name, addon.images))
    items = _fill(addon, _declared(site, addon))
    if addon.chart:
        part.chart = _chart(site, addon, namespace, items)
    proof = _fill(addon, site.reader.manifests(_path(site, addon, addon.proof))) if addon.proof else []
    objects.place_in([*items, *proof], namespace, [*site.crds, *part.manifest()])
    is_declared = any(item["metadata"]["name"] == namespace for item in objects.of_kind(items, "Namespace"))
    part.objects = _once(items if is_declared else [objects.namespace(namespace), *items])
    patches.apply(site, addon, part)
    _use_ko(site, addon, part, proof)
    install.put_builds_in(site, [*part.objects, *proof], site.built)
    installed = install.installed(part.chart) if part.chart else []
    part.optional_images = install.published_images([*part.objects, *installed, *proof])
    _export(site, addon)
    forwards = {
        one.variable: {
            "namespace": one.namespace or namespace,
            "service": one.service,
            "port": one.port,
            "asked": one.local_port,
        }
        for one in addon.forward
    }
    part.ready = [
        Current(site.settings.load_balancer, site.settings.is_tuned),
        *(Reaches(**{**one.model_dump(), "namespace": one.namespace or namespace}) for one in addon.ready),
        Forward(forwards),
        *_commands(site, addon),
    ]
    if proof:
        # Two proofs cannot use one name at the same time.
        keys = set(map(objects.key, proof))
        part.after += [other.name for other in site.planned if keys & _proof_keys(other) and other.name not in after]
        part.ready.append(Prove(proof, proof[0]["metadata"].get("namespace", namespace)))
    for one in addon.commands if not site.has_generated else []:
        site.notes.append(f"{addon.name}: only `up` runs `{shlex.join(one.run)}`, so what that does is not shown.")
    if site.settings.cluster == "existing" and any(one.when == "after" for one in addon.commands):
        site.notes.append(
            f"{addon.name}: what its commands make outside the namespace {site.namespace} stays after `down`."
        )
    return [part]


def images(name: str, wanted: list[AddonImage], preload: list[str], site: Site) -> list[Part]:
    return [Part(name, builds=builds.of(site, name, wanted), images=preload)]


def in_order(addons: list[Addon]) -> list[Addon]:
    """Each after those that it waits for, which go as early as it does."""
    named = {addon.name: addon for addon in addons}
    for addon in addons:
        if named[addon.name] is not addon:
            raise Refusal(f"The name {addon.name!r} is used twice in this stack. Rename the add-on.")
        for name in set(addon.after) - set(named):
            raise Refusal(f"Add-on {addon.name}: `after` names {name!r}, which is no add-on. {suggestion(name, named)}")
    try:
        order = list(TopologicalSorter({one.name: one.after for one in addons}).static_order())
    except CycleError as error:
        raise Refusal(f"The add-ons wait for each other: {' > '.join(error.args[1])}. Remove one `after`.") from None
    for later in reversed(order):
        for name in named[later].after:
            earliest = max(named[name].before, named[later].before, key=_EARLINESS.index)
            named[name] = named[name].model_copy(update={"before": earliest})
    return [named[name] for name in order]
