"""The one reading of a Dockerfile, by BuildKit's rules. Where it is in doubt, it says that everything is copied."""

import json
import re
import shlex
from collections.abc import Iterator

EVERYTHING = "."
_KNOWN = [
    "ADD",
    "ARG",
    "CMD",
    "COPY",
    "ENTRYPOINT",
    "ENV",
    "EXPOSE",
    "FROM",
    "HEALTHCHECK",
    "LABEL",
    "MAINTAINER",
    "ONBUILD",
    "RUN",
    "SHELL",
    "STOPSIGNAL",
    "USER",
    "VOLUME",
    "WORKDIR",
]
_HEREDOC = re.compile(r"(?:^|\s)\d*<<-?[\"']?(\w+)")


def directive(text: str, name: str) -> str:
    head = re.match(r"([ \t]*#[ \t]*\w+[ \t]*=.*\n)*", text)
    found = re.search(rf"(?im)^[ \t]*#[ \t]*{name}[ \t]*=[ \t]*(\S+)", head[0] if head else "")
    return found[1] if found else ""


def instructions(text: str) -> Iterator[tuple[str, str]]:
    """Each one's name and its arguments. Blank lines and comments do not end a continued line."""
    escape, lines, whole = directive(text, "escape") or "\\", iter(text.split("\n")), ""
    for line in lines:
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        whole += line.rstrip().removesuffix(escape)
        if not line.rstrip().endswith(escape):
            name, arguments = [*whole.split(None, 1), "", ""][:2]
            yield name.upper(), arguments.strip()
            for end in _HEREDOC.findall(arguments) if name.upper() in ("RUN", "COPY", "ADD", "ONBUILD") else []:
                if not any(body.strip("\t\r") == end for body in lines):
                    yield "", ""  # it was no here-document after all, and the rest is unread
            whole = ""
    if whole:
        yield "", whole


def copied(instruction: str, text: str) -> list[str]:
    """What one instruction reads of the context."""
    if instruction == "ONBUILD" or instruction not in _KNOWN:
        return [EVERYTHING]
    if instruction == "RUN":
        flags = re.findall(r"--mount=(\S+)", re.sub("[\"']", "", text))
        mounts = [{key.lower(): value for key, _, value in (p.partition("=") for p in f.split(","))} for f in flags]
        binds = [one for one in mounts if one.get("type") not in ("cache", "secret", "ssh", "tmpfs")]
        return [mount.get("source", mount.get("src", EVERYTHING)) for mount in binds if "from" not in mount]
    if instruction not in ("COPY", "ADD") or re.match(r"(--\S+\s+)*--(from|checksum)=", text):
        return []
    text = re.sub(r"^(--\S+\s+)+", "", text)
    try:
        words = json.loads(text) if text.startswith("[") else shlex.split(text)
    except ValueError:
        return [EVERYTHING]
    return [word for word in map(str, words[:-1]) if not word.startswith("<<")] if words[1:] else [EVERYTHING]
