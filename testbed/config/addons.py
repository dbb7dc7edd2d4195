"""What an add-on may say."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, field_validator, model_validator

from testbed.config.schema import Count, Duration, Schema, Version, Words, known
from testbed.core import built_images

Name = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$")]
Namespace = Annotated[str, Field(pattern=r"^[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?$")]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]


def checked_image(text: str) -> str:
    if text and not built_images.is_reference(text):
        raise ValueError(f"{text!r} is not an image. Give one such as ghcr.io/team/app:v1.")
    return text


class AddonImage(Schema):
    name: str = Field(pattern=r"^(ko://[\w./-]+|([a-z0-9.-]+:[0-9]+/)?[a-z0-9]+([._/-]+[a-z0-9]+)*)$")
    """The image as the manifests or the chart name it, without a tag."""
    context: str = "."
    """The build context."""
    dockerfile: str = "Dockerfile"
    """The Dockerfile. Its path starts at the context, and may leave it."""
    target: str = ""
    """The stage to build."""
    args: dict[str, Version] = {}
    """Build arguments."""
    contexts: dict[str, str] = {}
    """Named build contexts: a folder, or an address such as `docker-image://NAME`."""
    secrets: dict[Annotated[str, Field(pattern=r"^[\w.-]+$")], Variable] = {}
    """Build secrets: each one's ID, and the environment variable that holds it."""
    from_: str = Field("", alias="from")
    """A published or local image to use in place of a build."""
    tag_value: str = ""
    """The Helm value that receives the built tag, such as `image.tag`."""
    tags: Words = []
    """More tags, or whole names with a tag, that nodes know the build by."""
    command: list[Version] = []
    """A program that builds it in place of a Dockerfile. It runs in the context, and must produce `$IMAGE`."""
    inputs: Words = []
    """What `command` reads: files, folders or patterns in the context. By default all of it."""

    _source = field_validator("from_")(checked_image)

    @property
    def aliases(self) -> list[str]:
        return [tag if ":" in tag else f"{self.name}:{tag}" for tag in self.tags]

    @model_validator(mode="after")
    def _one_builder(self) -> "AddonImage":
        is_ko = self.name.startswith("ko://")
        if self.inputs and not (self.command or is_ko):
            raise ValueError("inputs needs command. A Dockerfile's inputs are read from it.")
        has_dockerfile = self.dockerfile != "Dockerfile" or self.target or self.args or self.contexts or self.secrets
        if has_dockerfile and (self.command or is_ko):
            raise ValueError(
                "dockerfile, target, args, contexts and secrets are for a Dockerfile. Use `command` alone."
            )
        for name in self.aliases:
            checked_image(name.replace("ko://", "").lower() if is_ko else name)
        return self


class AddonCheck(Schema):
    api_version: str
    """The object's API version."""
    kind: str
    """The object's kind."""
    name: str
    """The object's name."""
    namespace: str = ""
    """The object's namespace; the add-on's by default."""
    condition: str = "Ready"
    """The condition that must be True."""
    field: str = ""
    """A dotted path to compare with `equals`, instead of a condition."""
    equals: Version = ""
    """The value that `field` must have."""


class Patch(Schema):
    path: str = ""
    """A file that holds the patch."""
    patch: Any = None
    """The patch itself, as text or as a structure: a strategic merge, or a list of JSON operations."""
    target: dict[str, Version] = {}
    """kustomize's selector: `group`, `version`, `kind`, `name`, `namespace`, `labelSelector`, `annotationSelector`."""

    @model_validator(mode="after")
    def _one(self) -> "Patch":
        if bool(self.path) == bool(self.patch):
            raise ValueError("give a patch either `path` or `patch`.")
        keys = ["group", "version", "kind", "name", "namespace", "labelSelector", "annotationSelector"]
        spelt = {known(key, keys, "key of a target"): value for key, value in self.target.items()}
        self.target.clear()
        self.target.update(spelt)
        return self


class Command(Schema):
    run: list[Version] = Field(min_length=1)
    """The program and its arguments. No shell reads them."""
    when: Literal["before", "after"] = "after"
    """`before` the add-on's files are read, as a generator must; or `after` it is ready."""
    inputs: Words = []
    """Files, folders or patterns. With them it runs again only when they change."""
    dir: str = "."
    """Where it runs, and where `inputs` start."""
    timeout: Duration | None = None
    """Its time limit; `readyTimeout` by default."""

    @field_validator("dir")
    @classmethod
    def _is_there(cls, text: str) -> str:
        if not Path(text).is_dir():
            raise ValueError(f"{text} is not a folder. Paths start at the stack file's folder.")
        return text


class Forward(Schema):
    service: str = Field(pattern=r"^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$")
    """The Service's name."""
    port: Version = ""
    """Its port, by number or name; the first by default."""
    namespace: str = ""
    """Its namespace; the add-on's by default."""
    local_port: Count = Field(0, ge=0, le=65535)
    """The port on loopback; a free one by default."""
    env: Variable | None = None
    """The variable that gets `127.0.0.1:PORT`; `SERVICE_ADDRESS` by default."""

    @property
    def variable(self) -> str:
        return self.env or f"{self.service.upper().replace('-', '_')}_ADDRESS"


class Release(Schema):
    """The keys of an add-on that differ for an earlier release."""

    manifests: Words = []
    kustomize: Words = []
    chart: str = ""
    version: Version = ""
    values_files: Words = []
    values: dict[str, Any] = {}
    patches: list[Patch] = []
    variables: dict[Variable, Version] = {}
    ready: list[AddonCheck] = []
    proof: str = ""


class Addon(Schema):
    name: Name
    """The add-on's name, and its Helm release's."""
    namespace: Namespace | None = None
    """For objects that name none; the add-on's name by default."""
    images: list[AddonImage] = []
    """Images to build."""
    manifests: Words = []
    """YAML or JSON files, folders of them, or URLs."""
    kustomize: Words = []
    """Kustomizations: folders, or addresses in a git repository."""
    chart: str = ""
    """A chart's folder or archive, `oci://HOST/PATH`, or `https://REPOSITORY/NAME`."""
    version: Version = ""
    """The version of a remote chart."""
    values_files: Words = []
    """Helm values files, in order, under `values`."""
    values: dict[str, Any] = {}
    """Helm values."""
    after: Words = []
    """Add-ons that must be ready first."""
    before: Literal["", "workload", "nodes"] = ""
    """Install it before the `workload`, or before the `nodes` are Ready, as a network plugin must be."""
    ready: list[AddonCheck] = []
    """What to wait for, besides its workloads and custom resources."""
    proof: str = ""
    """A manifest whose pods must succeed. It is removed afterwards."""
    env: dict[Variable, Version] = {}
    """Variables to export to the test command."""
    variables: dict[Variable, Version] = {}
    """What takes the place of each `${NAME}` in its files and values, as text."""
    patches: list[Patch] = []
    """kustomize's patches, for its manifests, kustomizations and chart alike."""
    commands: list[Command] = []
    """Programs to run on this machine."""
    forward: list[Forward] = []
    """Services to reach from this machine."""
    upgrade_from: Release | None = None
    """The release that `up` installs, and that `testbed upgrade` starts from: the keys that differ."""

    @model_validator(mode="after")
    def _complete(self) -> "Addon":
        if not (self.manifests or self.kustomize or self.chart or self.images or self.commands or self.forward):
            raise ValueError(
                f"the add-on {self.name!r} is empty. Give it images, manifests, kustomize, chart or commands."
            )
        if self.has_repository and not self.version:
            raise ValueError(f"the chart {self.chart} needs a `version`.")
        if (self.values or self.values_files) and not self.chart:
            raise ValueError(f"the add-on {self.name!r} has values but no `chart` to take them.")
        exported = [*self.env, *(one.variable for one in self.forward)]
        for name in (name for name in exported if exported.count(name) > 1):
            raise ValueError(f"the add-on {self.name!r} exports {name} twice. Give each forward an `env` of its own.")
        if self.upgrade_from:
            _ = self.earlier
        for name in (name for name in exported if name == "KUBECONFIG" or name.startswith("TESTBED_")):
            raise ValueError(f"env: {name} is testbed's own. Choose another name.")
        return self

    @property
    def earlier(self) -> "Addon":
        """The add-on at the release that it is upgraded from. Its manifests take a chart's place too."""
        assert self.upgrade_from
        own = {name: getattr(self.upgrade_from, name) for name in self.upgrade_from.model_fields_set}
        sources: dict[str, Any] = {"manifests": [], "kustomize": [], "chart": "", "version": ""}
        if own.keys().isdisjoint(sources):
            raise ValueError("upgradeFrom needs the release's `manifests`, `kustomize`, `chart` or `version`.")
        if own.keys() & {"manifests", "kustomize"} and "chart" not in own:
            own = sources | {"values": {}, "values_files": []} | own
        earlier = self.model_copy(update=own | {"images": [], "env": {}, "upgrade_from": None})
        if earlier.has_repository and not (own.get("version") or "chart" not in own):
            raise ValueError(f"upgradeFrom: the chart {earlier.chart} needs a `version`.")
        if not earlier.has_repository and own.keys() & sources.keys() == {"version"}:
            raise ValueError("upgradeFrom: give `chart` the address where that version is published.")
        return earlier

    @property
    def paths(self) -> list[str]:
        """The files and folders of this machine that it is installed from."""
        given = [*self.manifests, *self.kustomize, self.chart, *self.values_files, self.proof]
        return [one for one in [*given, *(patch.path for patch in self.patches)] if one.startswith("/")]

    @property
    def has_repository(self) -> bool:
        return "://" in self.chart and not self.chart.endswith((".tgz", ".tar.gz"))
