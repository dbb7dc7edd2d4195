"""Registers one cluster's steps, and keeps what its components have to know of each other."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cached_property
from typing import Any

import pulumi
from pulumi import Input, Output, Resource, ResourceOptions
from pulumi_command import local

from testbed.catalog.model import Part, Shape
from testbed.catalog.planner import Planner
from testbed.clusters.interface import Cluster
from testbed.components._wiring import arguments, format_1, guest, preflight
from testbed.components._wiring.transforms import Transformed, Watch
from testbed.core import images, secrets
from testbed.core.data import Data, digest
from testbed.core.errors import NOTE, Refusal
from testbed.lifecycle import last_up
from testbed.steps import client
from testbed.steps.server import Server
from testbed.steps.task import Task

# A delete runs with what an earlier run stored, so it looks up the Python of the present one.
_DELETE = '[ ! -f "$PYTHON_RECORD" ] || exec "$(cat "$PYTHON_RECORD")" -m testbed.steps delete'


def guarded(value: Any) -> Any:
    """What holds a secret is one, to Pulumi."""
    return Output.secret(value) if secrets.is_in(value) else value


class Registrar:
    # The claim's tasks. They are known once the guard is recorded and the environment has its folder.
    begun: "Output[list[Task]]"
    claim: local.Command
    nodes: local.Command
    running: local.Command
    provider: pulumi.ProviderResource

    def __init__(self, planner: Planner, cluster: Cluster, scope: str, transformed: Transformed):
        self.planner, self.cluster, self.transformed = planner, cluster, transformed
        self.environment, self.engine = cluster.environment, cluster.engine
        # It keeps apart the resources of several clusters. That of testbed's own program is empty.
        self.scope = scope
        self.is_preview = pulumi.runtime.is_dry_run()
        self._server = None if self.is_preview else Server(self.environment.folder)
        # The digest of each generator's inputs.
        self.generated: dict[str, str] = {}
        # That of the whole plan, where there is one.
        self.fingerprint = ""
        self._recorded = self.environment.record.identity
        # For each step, whether Pulumi has run it as it is now ordered. With `--target` it skips some.
        self._are_done: list[Output[bool]] = []
        # For each part: the resources that end it, what makes its waits run again, and what removes it.
        self.last: dict[str, list[Resource]] = {}
        self.revisions: dict[str, Output[str]] = {}
        self.pruners: dict[str, Resource] = {}
        self._checked: set[str] = set()
        self._promised: dict[str, tuple[Output[Any], Callable[[Output[Any]], None]]] = {}
        self._unfinished = 0

    @cached_property
    def tokens(self) -> last_up.Tokens:
        """They rest on the cluster's identity, to which each component adds. So they are asked for `later`."""
        with arguments.reported():
            tokens = last_up.examine(self.cluster, self.planner.identity, self.is_preview)
            if tokens.is_new and not self.is_preview:
                preflight.refuse_if_impossible(self.cluster, self.planner, tokens)
        for text in tokens.news:
            pulumi.warn(NOTE + text)
        return tokens

    def later(self, use: Callable[[last_up.Tokens], Any]) -> "Output[Any]":
        """Pulumi calls it once the program has declared its components."""
        return Output.from_input("").apply(lambda _: use(self.tokens))

    @property
    def identity(self) -> dict[str, str]:
        return {"scheduler": "default", "release to upgrade from": ""} | self.planner.identity

    @cached_property
    def format_1_releases(self) -> list[str]:
        is_old = not (self.scope or self.tokens.is_new)
        return format_1.releases(self.environment, self.planner.parts, self.is_preview) if is_old else []

    @cached_property
    def watch(self) -> Watch | None:
        """testbed's own program has no parent, and no transform."""
        return Watch(f"testbed/{self.scope}") if self.scope else None

    def check(self, parts: list[Part], shape: Shape | None = None) -> None:
        """Refuses parts that cannot be installed here, before any of them is registered."""
        is_kept = "tokens" in vars(self) and not (self.tokens.is_new or self.cluster.is_shared)
        for name in last_up.differences(self._recorded, self.planner.identity) if is_kept else []:
            raise Refusal(
                f"The {name} cannot be changed in place, and the program calls a function of a provider between the "
                "Cluster and that component. Move the call, or run `pulumi destroy` first."
            )
        parts = [part for part in parts if part.name not in self._checked]
        self._checked |= {part.name for part in parts}
        if self.cluster.is_shared:
            guest.adapt(parts, self.planner)
        if parts and not self.is_preview:
            preflight.check(self.engine, parts, shape)
            if self.cluster.is_shared:
                guest.admit(parts, self.cluster, self.planner.environment_id)

    def tell_notes(self) -> None:
        for text in dict.fromkeys(self.planner.notes):
            pulumi.warn(NOTE + text)
        self.planner.notes.clear()

    def aliases(self, part: str, kind: str, name: str) -> ResourceOptions:
        return ResourceOptions(aliases=[] if self.scope else [format_1.alias(part, kind, name)])

    def inside(self, options: ResourceOptions, after: Sequence[Resource] = ()) -> ResourceOptions:
        return options.merge(ResourceOptions(depends_on=[self.running, *after], deleted_with=self.nodes))

    def _promise(self, name: str) -> tuple["Output[Any]", Callable[["Output[Any]"], None]]:
        """A part may use the build of one that is registered after it."""
        if name not in self._promised:
            self._promised[name] = pulumi.deferred_output()
        return self._promised[name]

    def fulfil(self, build: str, tag: Output[str], loaded: Resource) -> None:
        self._promise(build)[1](tag)
        self._promise(f"{build} loaded")[1](loaded.urn)

    def _filled(self, data: Any, loaded: bool) -> "Output[str]":
        """The data as JSON, with its builds' tags and its outputs put in. It waits for just those that it names.

        As a text it stays out of Pulumi's hands, which would take seconds to look through CRDs for outputs.
        """
        text = json.dumps(data)
        names = images.awaited(text) & {build.name for part in self.planner.parts for build in part.builds}
        tags = Output.from_input({name: self._promise(name)[0] for name in names})
        loads = Output.from_input([self._promise(f"{name} loaded")[0] for name in names if loaded])
        later = {name: output for name, output in arguments.LATER.items() if json.dumps(name) in text}

        def fill(known: list[Any]) -> str:
            pushed = guest.pushed(text, self.planner) if loaded and names and self.cluster.is_shared else text
            whole = images.filled(pushed, known[0])
            for name, value in known[1].items():
                whole = whole.replace(json.dumps(name), json.dumps(value))
            return str(whole)

        return Output.all(tags, later, loads).apply(fill)

    def shown(self, data: Any, loaded: bool = True) -> Input[Any]:
        """Like `_filled`, but as an input. Only the texts that name a build or an output are unknown in a preview."""
        if isinstance(data, dict):
            return {key: self.shown(value, loaded) for key, value in data.items()}
        if isinstance(data, list):
            return [self.shown(value, loaded) for value in data]
        if isinstance(data, str) and (images.UNBUILT in data or data in arguments.LATER):
            return self._filled(data, loaded).apply(lambda text: guarded(json.loads(text)))
        return guarded(data) if isinstance(data, str) else data

    def _order(self, name: str, part: str) -> Data:
        return {
            "name": name,
            "part": part,
            "stack": self.environment.stack,
            "cluster": self.environment.cluster,
            "home": str(self.environment.home),
            "engine": asdict(self.engine),
            "timeout": self.planner.settings.ready_timeout,
            "generation": self.tokens.generation,
        }

    def step(
        self,
        name: str,
        tasks: "Sequence[Task] | Output[list[Task]]",
        options: ResourceOptions,
        part: str = "",
        because: Input[object] = "",
        once: bool = False,
        create: Input[Any] = "run",
        loaded: bool = True,
    ) -> local.Command:
        """Tasks for `testbed.steps`. They run again when they or `because` change, and in each new epoch."""

        def offer(known: list[Any]) -> str:
            called = digest(known[0], name, known[1], "" if once else self.tokens.epoch)
            if self._server:
                self._server.offer(called, known[0])
            return called

        if isinstance(tasks, Output):  # those of the claim, for which all others wait
            ready = Output.all(tasks.apply(lambda known: json.dumps(known, default=Task.encoded)), because)
        else:
            ready = Output.all(self._filled([task.encoded() for task in tasks], loaded), because, self.claim.urn)
        stdin = Output.unsecret(ready.apply(offer))
        command = local.Command(
            self.scope + name,
            interpreter=[sys.executable, "-m", "testbed.steps"],
            create=create,
            update="run",
            stdin=stdin,
            environment={
                client.ORDER: self.later(lambda _: json.dumps(self._order(name, part))),
                client.FOLDER: str(self.environment.folder),
            },
            triggers=[self.later(lambda tokens: tokens.generation)] if once else None,
            dir="/",
            add_previous_output_in_env=False,
            opts=options,
        )
        self._are_done.append(Output.all(stdin, command.stdin).apply(lambda both: bool(both[0] == both[1])))
        return command

    def on_removal(self, name: str, task: Task, options: ResourceOptions, part: str, trigger: str) -> local.Command:
        """A task for the end of the `up` in which the trigger changes, or in which the program leaves this out."""

        def order(_: str) -> str:
            if not self.is_preview:
                with self.environment.changing() as record:
                    record.parts = [one.name for one in self.planner.parts]
            return json.dumps(self._order(name, part) | {"tasks": [task.encoded()]}, indent=1)

        return local.Command(
            self.scope + name,
            delete=_DELETE,
            environment={"PYTHON_RECORD": str(self.environment.folder / "python")},
            stdin=self.claim.urn.apply(order),
            triggers=[trigger],
            dir="/",
            add_previous_output_in_env=False,
            opts=options,
        )

    def when_ready(self, resources: Sequence[Resource], value: Any) -> "Output[Any]":
        """The value, once the resources are made. When no component is left waiting, the `up` has succeeded."""
        self._unfinished += 1

        def succeed(are_done: list[bool], result: Any) -> Any:
            if all(are_done):
                self.cluster.renew(self.planner.settings.ttl)
                with self.environment.changing() as record:
                    record.identity, record.generated = self.identity, self.generated
                    record.last_up.plan = self.fingerprint
                    record.upgrades = [part.name for part in self.planner.parts if part.upgrade]
                    record.ready_timeout, record.namespace = self.planner.settings.ready_timeout, self.planner.namespace
                last_up.note_success(self.cluster, self._watched_images())
            return result

        def finish(known: list[Any]) -> Any:
            self._unfinished -= 1
            if self._unfinished or self.is_preview:
                return known[0]
            return Output.all(*self._are_done).apply(lambda are_done: succeed(are_done, known[0]))

        return Output.all(value, *(resource.urn for resource in resources)).apply(finish)

    def _watched_images(self) -> list[str]:
        """When the engine has another image under one of these names, it is loaded or built on again."""
        builds = [build for part in self.planner.parts for build in part.builds]
        published = [image for part in self.planner.parts for image in [*part.images, *part.optional_images]]
        if builds:
            from testbed.sources.build_inputs import base_images

            published += [
                image for build in builds for image in ([build.source] if build.source else base_images(build))
            ]
        return sorted(set(published))
