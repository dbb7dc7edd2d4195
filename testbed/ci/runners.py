"""The machines that a matrix's rows run on."""

import re

from pydantic import Field

from testbed.ci.needs import Machine, Needs

# Any other label may be the project's own machine, which a fork must not reach unapproved.
_HOSTED = re.compile(r"(ubuntu|macos)-(latest|slim|[0-9.]+)(-arm|-intel|-large|-xlarge)?", re.IGNORECASE)
_STANDARD_LABEL = re.compile(r"ubuntu-(latest|[0-9.]+)(-arm)?", re.IGNORECASE)
# What a public repository gets. The kernel keeps some of the 16 GB.
_STANDARD = Machine(
    cpus=4,
    memory="15Gi",
    disk="14Gi",
    programs=["bash", "curl", "docker", "gcc", "gh", "git", "go", "jq", "make", "node", "pip", "python", "python3"],
)


class Runner(Machine):
    label: str = Field(min_length=1)
    """Its label, for `runs-on`."""

    @property
    def is_hosted(self) -> bool:
        return bool(_HOSTED.fullmatch(self.label))

    def lacks(self, needs: Needs) -> list[str]:
        """What is not known of a runner is left for `run` to check there."""
        usual = _STANDARD if _STANDARD_LABEL.fullmatch(self.label) else Machine()
        sizes = usual.model_copy(update=self.model_dump(include={"cpus", "memory", "disk"}, exclude_none=True))
        programs = [*usual.programs, *self.programs]
        return [*needs.too_small(sizes), *(needs.absent_programs(programs) if programs else [])]
