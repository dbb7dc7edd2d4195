"""An add-on's settings that no object shows, as the stack's file spells them."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Any

from testbed.config.addons import Addon
from testbed.core import secrets
from testbed.core.data import Data, with_texts
from testbed.core.errors import Refusal
from testbed.core.images import Build
from testbed.core.secrets import Masker
from testbed.review import masking
from testbed.sources import build_inputs


def relative(data: Any, root: Path) -> Any:
    """Paths start at the repository, so that they read the same on every machine."""

    def change(text: str) -> str:
        return os.path.relpath(text, root) if Path(text).is_relative_to(root) and root != root.parent else text

    return with_texts(data, change)


def secrets_of(addons: list[Addon]) -> set[str]:
    """The values whose names mark them as secret: of variables, and of a command's options."""
    named = [pair for one in addons for pair in [*one.variables.items(), *one.env.items()]]
    named += [pair for one in addons if one.upgrade_from for pair in one.upgrade_from.variables.items()]
    commands = [
        words for one in addons for words in [*(it.run for it in one.commands), *(it.command for it in one.images)]
    ]
    options = [pair for words in commands for pair in re.findall(r"--([\w-]+)[=\0]([^-\0][^\0]*)", "\0".join(words))]
    return {value for name, value in [*named, *options] if secrets.is_secret_name(name.replace("-", "_"))} - {""}


def variables(given: dict[str, str], masker: Masker, hide: masking.Hide) -> Data:
    return dict(masker.data(given)) | {name: hide(one) for name, one in given.items() if secrets.is_secret_name(name)}


def described(addon: Addon, masker: Masker, hide: masking.Hide, root: Path) -> Data:
    def given(model: Any) -> Data:
        return dict(relative(model.model_dump(by_alias=True, exclude_defaults=True), root))

    earlier = masking.patches(given(addon.upgrade_from), hide) if addon.upgrade_from else {}
    if "variables" in earlier:
        earlier["variables"] = variables(earlier["variables"], masker, hide)
    things = {
        "Variables": masker.data(variables(addon.variables, masker, hide), are_values=True),
        "Commands": [masker.data(given(one)) | {"run": shlex.join(masker.data(one.run))} for one in addon.commands],
        "Forwards": {one.variable: given(one) for one in addon.forward},
        "upgradeFrom": masker.data(earlier, are_values=True),
    }
    return {f"{what} of {addon.name}": thing for what, thing in things.items() if thing}


def command_inputs(addon: Addon) -> dict[Path, object]:
    found: dict[Path, object] = {}
    for command in addon.commands:
        for pattern in command.inputs:
            with suppress(Refusal):  # a generator has yet to write it
                found |= build_inputs.inputs(Build("", "", command.dir, "", command=command.run, inputs=[pattern]))
    return found
