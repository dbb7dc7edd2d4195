"""Registers a part: images, then objects and a chart, then waits."""

import json
from dataclasses import asdict, replace
from typing import Any

import pulumi
from pulumi import Output, Resource, ResourceOptions

from testbed.catalog.model import NODES, Part
from testbed.components._wiring import format_1, guest, transforms
from testbed.components._wiring.registrar import Registrar
from testbed.core import edits, objects, secrets
from testbed.core.data import Data, digest, merged
from testbed.core.errors import NOTE
from testbed.core.images import OWN_TAG, Build
from testbed.state import builds
from testbed.steps.build import BuildImage
from testbed.steps.install import Install, Prepare
from testbed.steps.load import Load
from testbed.steps.prune import Prune
from testbed.steps.push import Push
from testbed.steps.task import Task
from testbed.steps.upgrade import Stage, Upgrade

# Pulumi rewrites its whole state for each resource, so its time grows with the square of their number.
_MOST_RESOURCES = 60
_ANNOTATIONS = {
    # Our own waits fail early and say why. The provider's take 10 s for each Service.
    "pulumi.com/skipAwait": "true",
    "pulumi.com/patchForce": "true",
    "pulumi.com/patchFieldManager": edits.MANAGER,
}


def described(parts: list[Part]) -> Data:
    """A component's inputs, which a preview shows field by field."""
    secrets.learn(secrets.held_by(item for part in parts for item in part.manifest()))
    masker = secrets.Masker(secrets.named_in([part.chart.values for part in parts if part.chart]))
    images = {name: image for part in parts for name, image in part.named_images.items()}
    charts = {
        part.chart.release: {"values": masker.data(part.chart.values, are_values=True)} for part in parts if part.chart
    }
    shown: dict[str, Data] = {"images": images, "charts": charts, "objects": {}}
    for part in parts:
        resources = set(map(objects.key, _as_resources(part)))
        for item in [*part.objects, *(part.chart.rendered if part.chart else [])]:
            if objects.key(item) not in resources and item["kind"] not in ("Node", "Namespace", "ResourceSlice"):
                # Pulumi compares JSON in a text field by field, and takes one text far quicker than a structure.
                body = objects.body(item)
                shown["objects"][objects.title(item)] = (
                    digest(body) if objects.is_crd(item) else json.dumps(masker.item(body))
                )
    return {key: value for key, value in shown.items() if value}


def _build(registrar: Registrar, part: Part, build: Build, options: ResourceOptions) -> "Output[str]":
    from testbed.sources import build_inputs

    environment = registrar.environment
    inputs = build_inputs.digests(build, builds.doubt(environment, build.name).exists())
    if changed := builds.changed(environment, build.name, inputs):
        more = f" and {len(changed) - 3} more" if changed[3:] else ""
        pulumi.warn(f"{NOTE}Building {build.name}, because of {', '.join(changed[:3])}{more}.")
    task, name = (
        BuildImage(asdict(replace(build, reference=build.named(OWN_TAG))), inputs),
        f"build {build.name}",
    )
    return registrar.step(name, [task], options, part.name, loaded=False).stdout


def register_images(registrar: Registrar, part: Part, options: ResourceOptions) -> list[Resource]:
    """They are built or pulled while the cluster starts. Returns the steps that put them on its nodes."""
    options, loads = options.merge(ResourceOptions(depends_on=[registrar.claim])), list[Resource]()
    if part.images or part.optional_images or part.on_demand:
        optional = sorted(set(part.optional_images) - set(part.images))
        load = Load(sorted(set(part.images)), optional, part.on_demand, {}, part.only_controllers)
        loads.append(registrar.step(f"{part.name}: load images", [load], options, part.name))
    if not part.builds:
        return loads
    tags = {build.name: _build(registrar, part, build, options) for build in part.builds}
    references = [build.reference for build in part.builds]
    aliases = {build.reference: build.aliases for build in part.builds if build.aliases}
    pairs = [[reference, guest.pushed(reference, registrar.planner)] for reference in references]
    deliver = Push(pairs) if registrar.cluster.is_shared else Load(references, [], [], aliases, part.only_controllers)
    loads.append(registrar.step(f"{part.name}: load builds", [deliver], options, part.name, loaded=False))
    for name, tag in tags.items():
        registrar.fulfil(name, tag, loads[-1])
    return loads


def _declared(part: Part) -> list[Data]:
    from_variables = [
        objects.make(
            "v1", "Secret", one.name, one.namespace, data={one.key: secrets.encoded(secrets.value(one.variable))}
        )
        for one in part.secrets
    ]
    return [objects.body(item) for item in [*part.objects, *from_variables]]


def _as_resources(part: Part) -> list[Data]:
    """CRDs are too big for Pulumi's state, Nodes need a status, a Namespace is shared, and no Secret may enter it."""
    fitting = [
        one
        for one in _declared(part)
        if not (objects.is_crd(one) or objects.is_a(one, "", "Namespace", "Node", "Secret"))
    ]
    fitting = [one for one in fitting if one["kind"] != "ResourceSlice"]  # a fake node's, like the node itself
    fitting = [one for one in fitting if not objects.may_vanish(one)]  # the provider would make it again, unmarked
    # At a path that it ignores, Pulumi would write its stored value over the live one.
    fitting = [one for one in fitting if objects.key(one) not in part.ignored]
    classes = [[one for one in fitting if objects.is_custom(one) == is_custom] for is_custom in (False, True)]
    return [item for alike in classes if len(alike) <= _MOST_RESOURCES for item in alike]


def _object(registrar: Registrar, part: Part, item: Data, options: ResourceOptions) -> Resource:
    """The part's step has made the object. As a resource it also shows in a preview.

    Pulumi never deletes it: to Pulumi another API version is another object. `Prune` goes by what an object is.
    """
    kind, name = transforms.token(item), transforms.name_of(item)
    own = ResourceOptions(provider=registrar.provider, replace_on_changes=part.immutable, retain_on_delete=True)
    own = registrar.transformed.get((kind, registrar.scope + name), ResourceOptions()).merge(own)
    for former in (part.name, f"{part.name}-ready"):
        own = own.merge(registrar.aliases(former, kind, name))
    fields: Any = registrar.shown(merged(item, {"metadata": {"annotations": _ANNOTATIONS}}))
    if registrar.watch:
        registrar.watch.expect(kind, registrar.scope + name, fields)
        own = own.merge(registrar.watch.options)
    return pulumi.CustomResource(kind, registrar.scope + name, fields, options.merge(own))


def _chart(part: Part) -> tuple[Data | None, list[Data]]:
    """The chart for its step, and the CRDs that Helm would install once and never upgrade."""
    if not (chart := part.chart):
        return None, []
    rendered = [objects.body(item) for item in chart.rendered if not chart.is_in_crds(item)]
    crds = [objects.body(item) for item in chart.rendered if chart.is_in_crds(item)]
    return vars(chart) | {"folder": str(chart.folder), "rendered": rendered}, crds


def _install(registrar: Registrar, part: Part, options: ResourceOptions, for_pods: list[Resource]) -> list[Resource]:
    declared, (chart, crds) = _declared(part), _chart(part)
    everything, before = [*declared, *crds], list(part.before)
    listed = sorted(map(objects.key, [*everything, *(chart["rendered"] if chart else [])]))
    trigger = digest(listed, chart and [chart["release"], chart["namespace"]])
    pruners = [registrar.pruners[name] for name in part.after if name in registrar.pruners]
    pruner = registrar.on_removal(
        f"{part.name}: prune", Prune(), registrar.inside(options, pruners), part.name, trigger
    )
    registrar.pruners[part.name] = pruner

    def step(name: str, tasks: list[Task], after: list[Resource]) -> Resource:
        name = f"{part.name}: {name}"
        return registrar.step(name, tasks, registrar.inside(options, after), part.name)

    after = [pruner, *(resource for name in part.after for resource in registrar.last[name])]
    if for_pods and any(map(objects.is_crd, everything)):  # CRDs take seconds, and need not wait for images
        first = [item for item in everything if objects.is_crd(item) or objects.is_a(item, "", "Namespace")]
        after, before = [step("prepare", [*before, Prepare(first, part.ignored)], after)], []
    if chart and part.name in registrar.format_1_releases:
        with_provider = registrar.inside(options).merge(ResourceOptions(provider=registrar.provider))
        after.append(format_1.retained_release(part, with_provider))
    installed = step(
        "install the chart" if chart else "apply objects",
        [*before, Install(everything, chart, part.ignored)],
        after + for_pods,
    )
    inside = registrar.inside(options, [installed])
    return [installed, *(_object(registrar, part, item, inside) for item in _as_resources(part))]


def register(registrar: Registrar, part: Part, options: ResourceOptions, own_holder: bool = True) -> list[Resource]:
    """Returns the resources that end the part."""
    loads, recorded = list[Resource](), list[Resource]()
    if not own_holder:
        loads = register_images(registrar, part, options)
    elif part.images or part.optional_images or part.on_demand or part.builds:
        holder = pulumi.ComponentResource("testbed:index:Images", registrar.scope + part.name, opts=options)
        loads = register_images(registrar, part, options.merge(ResourceOptions(parent=holder)))
        holder.register_outputs({})
    for_pods = [*loads, *(resource for name in part.pods_after for resource in registrar.last[name])]
    last, tasks = [*(resource for name in part.after for resource in registrar.last[name]), *for_pods], part.ready
    if part.objects or part.chart:
        installed, *recorded = _install(registrar, part, options, for_pods)
        last = [installed]  # the objects are made by now, so nothing waits for Pulumi to record them
    else:
        tasks = [*part.before, *tasks]

    # Whatever changes here or before makes the waits, and so the proof, run again.
    own = last[0].stdin if part.objects or part.chart else ""  # type: ignore[attr-defined]
    tags = registrar.shown([build.reference for build in part.builds], loaded=False)
    revision = Output.all(own, tags, *(registrar.revisions[name] for name in part.after)).apply(digest)
    registrar.revisions[part.name] = Output.unsecret(revision)
    if tasks:
        inside = registrar.inside(options, last)
        last = [registrar.step(f"{part.name}: wait", tasks, inside, part.name, registrar.revisions[part.name])]
    if new := part.upgrade:
        upgrade = Upgrade([objects.body(item) for item in new.objects], _chart(new)[0])
        stage = Stage(
            registrar.planner.namespace, [task.encoded() for task in [*([upgrade] if new.objects else []), *new.ready]]
        )
        last = [
            *last,
            registrar.step(
                f"{part.name}: stage the upgrade",
                [stage],
                registrar.inside(options, [*loads, *registrar.last[NODES]]),
                part.name,
            ),
        ]
    registrar.last[part.name] = last
    return [*last, *recorded]
