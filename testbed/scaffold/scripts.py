"""The commands in a Makefile, a shell script or a Python script. They are read, and never run."""

import ast
import re
import shlex
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import pairwise
from pathlib import Path

from testbed.scaffold.checkout import UNKNOWN, Checkout

# The innermost of `${{ … }}`, `${…}`, `$(…)` and `$NAME`.
_REFERENCE = re.compile(r"\$\{\{.*?\}\}|\$\{([^${}]*)\}|\$\(([^$()]*)\)|\$([A-Za-z_]\w*|[^{(])")
_SHELL_SETS = re.compile(r"(?:(?:export|local|readonly) +)?(\w+)=(\"[^\"]*\"|'[^']*'|\S*)\s*(?:#.*)?")
_MAKE_SETS = re.compile(r" *(?:(?:export|override) +)?(\w+)\s*([?:+]*)=\s*([^#]*).*")
_KEYWORDS = {"if", "then", "else", "do", "!", "{", "time", "exec", "env", "sudo", "bash", "sh", "python", "python3"}
# Variables may refer to themselves, or double at each step.
_MOST_ROUNDS, _LONGEST = 12, 4000


@dataclass(frozen=True)
class Command:
    """A pipeline's words."""

    words: list[str]
    # Where its paths may start, the likeliest first.
    folders: tuple[Path, ...]
    # The Makefile's target.
    target: str = ""
    # What a script that it starts inherits.
    environment: dict[str, str] = field(default_factory=dict)

    def values(self, *flags: str) -> list[str]:
        split = [part for word in self.words for part in (word.split("=", 1) if word.startswith("-") else [word])]
        return [value for flag, value in pairwise(split) if flag in flags]

    def value(self, *flags: str) -> str:
        return next(iter(self.values(*flags)), "")


def expanded(text: str, variables: dict[str, str], *, is_make: bool = False) -> str:
    def value(found: re.Match[str]) -> str:
        inner = found[1] or found[3] or (found[2] if is_make else "") or ""
        if not (parts := re.fullmatch(r"(\w+)(?::?([-=])(.*))?", inner)):
            return UNKNOWN
        name, sign, default = parts.groups()
        if sign and variables.get(name, UNKNOWN) in ("", UNKNOWN):
            return variables.setdefault(name, default.strip("\"'")) if sign == "=" else default.strip("\"'")
        return variables.get(name, UNKNOWN)

    for _ in range(_MOST_ROUNDS if "$" in text else 0):
        text = _REFERENCE.sub(value, text.replace("$$", UNKNOWN)[:_LONGEST])
    return text.replace("$", UNKNOWN)


def _lines(text: str) -> list[str]:
    return re.sub(r"\\\n\s*", " ", text).split("\n")


def _code(text: str) -> Iterator[str]:
    """Without comments and here-documents."""
    lines = (line.strip() for line in _lines(text))
    for line in (line for line in lines if line and not line.startswith("#")):
        yield line
        if found := re.search(r"(?<!<)<<-? *[\"']?([A-Za-z_]\w*)", line):
            next((body for body in lines if body == found[1]), None)


def _pipelines(line: str) -> list[list[str]]:
    found: list[list[str]] = [[]]
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    with suppress(ValueError):  # a quote that ends on another line
        for word in lexer:
            if word in ("&&", "||", ";", "(", ")", ");"):
                found.append([])
            elif found[-1] or not (word in _KEYWORDS or re.match(r"\w+=", word)):
                found[-1].append(word)
    return [words for words in found if words]


@dataclass
class _Scope:
    """What a script shares with the files that it sources."""

    variables: dict[str, str]
    exported: set[str]
    sourced: set[Path] = field(default_factory=set)


def shell(checkout: Checkout, text: str, start: Path, environment: dict[str, str]) -> Iterator[Command]:
    """Every branch counts. `start` is the script's own folder, or the one that it is known to run in."""
    return _shell(checkout, text, start, _Scope({"PWD": "."} | environment, set(environment)))


def _shell(checkout: Checkout, text: str, start: Path, scope: _Scope) -> Iterator[Command]:
    here, earlier, variables = Path(), list[Path](), scope.variables
    for line in (expanded(line, variables) for line in _code(text)):
        if found := _SHELL_SETS.fullmatch(line):
            variables[found[1]] = found[2].strip("\"'")
            scope.exported |= {found[1]} if line.startswith("export ") else set()
            continue
        before = here
        for words in _pipelines(line):
            if words[0] in ("cd", "pushd") and words[1:]:
                earlier += [here] if words[0] == "pushd" else []
                here = checkout.find(words[1], *((start,) if UNKNOWN in words[1] else (here, start)), Path()) or Path()
            elif words[0] == "popd":
                here = earlier.pop() if earlier else Path()
            elif words[0] in ("source", ".") and words[1:]:
                if (file := checkout.find(words[1], here, start, Path())) and file not in scope.sourced:
                    scope.sourced.add(file)
                    # Only its variables count: its commands mostly stand in functions that may never be called.
                    list(_shell(checkout, checkout.text(file), file.parent, scope))
            elif words[0] not in ("echo", "printf") or "|" in words:
                environment = {name: variables[name] for name in scope.exported}
                yield Command(words, (here, start, Path()), environment=environment)
        here = before if line.startswith("(") else here


def shell_in(checkout: Checkout, text: str, folder: Path, variables: dict[str, str]) -> Iterator[Command]:
    return shell(checkout, f"cd {shlex.quote(str(folder))}\n{text}", folder, variables)


def make_variables(checkout: Checkout, file: Path) -> dict[str, str]:
    variables, seen = {"CURDIR": ".", "PWD": "."}, {file}

    def read(path: Path) -> None:
        for line in _lines(checkout.text(path)):
            if found := _MAKE_SETS.fullmatch(line):
                # `+=` mostly stands under a condition.
                if found[2] != "+" and not (found[2] == "?" and found[1] in variables):
                    variables[found[1]] = found[3].strip()
            elif re.match(r"-?include ", line):
                for word in expanded(line, variables, is_make=True).split()[1:]:
                    if (other := checkout.find(word, file.parent)) and other not in seen:
                        seen.add(other)
                        read(other)

    read(file)
    return variables


def make(checkout: Checkout, file: Path) -> Iterator[Command]:
    variables, target = make_variables(checkout, file), ""
    folder = Path() if file.suffix == ".mk" else file.parent  # that one is included
    for line in _lines(checkout.text(file)):
        if line.startswith("\t"):
            recipe = expanded(line, variables, is_make=True).lstrip("\t @-+")
            yield from (replace(one, target=target) for one in shell_in(checkout, recipe, folder, {}))
        elif found := re.match(r"(\w[\w./%-]*)[^:=#]*:(?!=)", line):
            target = found[1]


def python_nodes(text: str) -> list[ast.AST]:
    """Every node of its syntax tree, or none if it does not parse."""
    with suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return list(ast.walk(ast.parse(text)))
    return []


def python(checkout: Checkout, file: Path) -> Iterator[Command]:
    """Each list may be a command's arguments."""
    nodes = python_nodes(checkout.text(file))
    constants = {
        ast.unparse(node.targets[0]): str(node.value.value)
        for node in nodes
        if isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant)
    }

    def word(node: ast.expr) -> str:
        if isinstance(node, ast.JoinedStr):
            return "".join(map(word, node.values))
        if isinstance(node, ast.Name):
            return constants.get(node.id, UNKNOWN)
        return str(node.value) if isinstance(node, ast.Constant) else UNKNOWN

    lists = [list(map(word, node.elts)) for node in nodes if isinstance(node, ast.List) and node.elts]
    if ["kubectl", "apply", "-f", "-"] in lists:  # it pipes in what it has read, so see which paths it puts together
        joins = (node for node in nodes if isinstance(node, ast.Call) and ast.unparse(node.func) == "os.path.join")
        lists += [["kubectl", "apply", "-f", "/".join(map(word, node.args))] for node in joins]
    yield from (Command(words, (Path(), file.parent)) for words in lists)
