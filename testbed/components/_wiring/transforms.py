"""A step makes each object before Pulumi hears of it, so the component's transforms are called here, on the plan."""

import inspect
from collections.abc import Callable
from copy import copy, deepcopy
from typing import Any, cast

import pulumi
from pulumi import ResourceOptions
from pulumi.runtime.sync_await import _sync_await

from testbed.catalog.model import Part
from testbed.components._wiring import arguments
from testbed.core import objects, patching
from testbed.core.data import Data, with_texts
from testbed.core.errors import Refusal

# By type and name, the options that each transformed object ended with.
Transformed = dict[tuple[str, str], ResourceOptions]


def token(item: Data) -> str:
    version = item["apiVersion"] if "/" in item["apiVersion"] else f"core/{item['apiVersion']}"
    return f"kubernetes:{version}:{item['kind']}"


def name_of(item: Data) -> str:
    return objects.title(item).partition(" ")[2].replace("::", ":_:")


class Transforms:
    """Those that were given to one component."""

    def __init__(self, opts: ResourceOptions | None, done: Transformed) -> None:
        self._given = opts = opts or ResourceOptions()
        self._older, self._newer = opts.transformations or [], opts.transforms or []
        self._ignored, self.options = opts.ignore_changes or [], done

    @property
    def for_pulumi(self) -> ResourceOptions:
        """The component's options, with transforms that pass over the objects that have had them."""

        def once(transform: Callable[[Any], Any]) -> Callable[[Any], Any]:
            return lambda args: None if (args.type_, args.name) in self.options else transform(args)

        options = copy(self._given)
        options.transformations = list(map(once, options.transformations or [])) or None
        options.transforms = list(map(once, options.transforms or [])) or None
        return options

    def _transformed(self, item: Data, name: str, component: pulumi.Resource) -> tuple[Data, ResourceOptions]:
        kind, props = token(item), cast(Any, deepcopy(objects.body(item)))
        opts = ResourceOptions(ignore_changes=list(self._ignored) or None)
        result: Any
        for older in self._older:
            if result := older(pulumi.ResourceTransformationArgs(component, kind, name, props, opts)):
                props, opts = result.props, result.opts
        for newer in self._newer:
            result = newer(pulumi.ResourceTransformArgs(True, kind, name, props, opts))
            if result := _sync_await(result) if inspect.isawaitable(result) else result:
                props, opts = result.props, result.opts
        self.options[kind, name] = opts
        return dict(arguments.plain(props, f"the transform of {name}", ("values",))), opts

    def reach(self, parts: list[Part], scope: str, component: pulumi.Resource, notes: list[str]) -> None:
        for part in parts if self._older or self._newer or self._ignored else []:
            for one in filter(None, [part, part.upgrade]):
                self._reach(one, scope, component, notes)

    def _reach(self, part: Part, scope: str, component: pulumi.Resource, notes: list[str]) -> None:
        charted = list(part.chart.rendered) if part.chart else []
        for is_charted, item in [*((False, one) for one in part.objects), *((True, one) for one in charted)]:
            after, opts = self._transformed(item, scope + name_of(item), component)
            edits = list(patching.between(objects.body(item), after))
            if is_charted and edits and objects.key(after) != objects.key(item):
                raise Refusal(
                    f"A transform renames {objects.title(item)}, which is a chart's. Use its values for that."
                )
            if part.chart and is_charted and edits:
                part.chart.edit(item, edits, notes)
            else:
                patching.apply(item, edits)
            self.options[token(item), scope + name_of(item)] = opts
            if opts.ignore_changes:
                part.ignored[objects.key(item)] = list(opts.ignore_changes)


def _is_within(given: Any, found: Any) -> bool:
    """Whether Pulumi's inputs are what we gave. What was unknown or secret when we did cannot be told."""
    if isinstance(given, dict) and isinstance(found, dict):
        return all(_is_within(given.get(key), found.get(key)) for key in {*given, *found})
    if isinstance(given, list) and isinstance(found, list):
        return len(given) == len(found) and all(map(_is_within, given, found))
    return isinstance(given, pulumi.Output) or given == found


class Watch:
    """A parent's or the stack's transform runs in Pulumi's engine, too late for the steps. It is caught there."""

    def __init__(self, name: str) -> None:
        self._given: dict[tuple[str, str], Data] = {}
        hook = pulumi.ResourceHook(name, self._check, pulumi.ResourceHookOptions(on_dry_run=True))
        self.options = ResourceOptions(hooks=pulumi.ResourceHookBinding(before_create=[hook], before_update=[hook]))

    def expect(self, kind: str, name: str, fields: Data) -> None:
        # A copy that shares only the Outputs, since a parent's transformation may change the rest in place.
        self._given[kind, name] = with_texts(fields, lambda text: text)

    def _check(self, args: pulumi.ResourceHookArgs) -> None:
        if (given := self._given.get((args.type, args.name))) and not _is_within(given, dict(args.new_inputs or {})):
            raise pulumi.RunError(
                f"A transform of a parent or of the stack changes {args.name}, but could not reach every object, nor "
                "any before it is made. Give it to the testbed component's own `transforms`, or have it skip these."
            )
