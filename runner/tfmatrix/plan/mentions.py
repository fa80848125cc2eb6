"""Read from a script's text which modules and paths it may use. Nothing is run."""

import ast
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path

SETTINGS_SUFFIXES = (".yaml", ".yml", ".json", ".toml", ".ini", ".cfg")

_LONGEST_PATH = 1000
_LARGEST_SETTINGS = 100_000  # bytes; a larger file is data
_PATH_IN_SETTINGS = re.compile(r"""[^\s"'=,:\[\]]*[/.][^\s"'=,:\[\]]*""")
_QUOTED_IN_SETTINGS = re.compile(r"""["']([^"'\n]*/[^"'\n]*)["']""")


@dataclass
class Mentions:
    modules: set[str] = field(default_factory=set)  # as paths, such as "shop/layers"
    texts: set[str] = field(default_factory=set)  # any of them may be a path
    uses_own_path: bool = False  # as with `__file__`
    uses_home: bool = False  # as with `Path.home()`

    def add(self, other: "Mentions") -> None:
        self.modules |= other.modules
        self.texts |= other.texts
        self.uses_own_path |= other.uses_own_path
        self.uses_home |= other.uses_home


def could_be_paths(texts: set[str]) -> set[str]:
    return {text for text in texts if 0 < len(text) < _LONGEST_PATH and text.isprintable()}


def in_arguments(arguments: list[str]) -> set[str]:
    after_equals = [argument.partition("=")[2] for argument in arguments]
    return could_be_paths({*arguments, *after_equals})


def in_settings(path: Path) -> Mentions:
    if path.stat().st_size > _LARGEST_SETTINGS:
        return Mentions()
    text = path.read_text(errors="replace")
    return Mentions(texts=could_be_paths({*_PATH_IN_SETTINGS.findall(text), *_QUOTED_IN_SETTINGS.findall(text)}))


def in_code(source: str | bytes) -> Mentions:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError):  # the cells report it
        return Mentions()

    found = Mentions()
    continuations = _continuations(tree)
    for node in ast.walk(tree):
        if isinstance(node, (ast.Import, ast.ImportFrom)):
            found.modules.update(_imported_by(node))
        elif isinstance(node, ast.Name) and node.id == "__file__":
            found.uses_own_path = True
        elif isinstance(node, ast.Attribute) and node.attr == "home":
            found.uses_home = True
        elif isinstance(node, ast.Constant) and isinstance(node.value, str):
            found.texts.add(node.value.lstrip("/") if node in continuations else node.value)

    found.texts = could_be_paths(found.texts)
    found.uses_own_path |= not found.texts.isdisjoint(["..", "../"])
    found.uses_home |= not found.texts.isdisjoint(["~", "~/", "HOME"])
    return found


def _continuations(tree: ast.AST) -> set[ast.AST]:
    """Find the parts that go on a text, such as "/data" in `root + "/data"`, which is no absolute path."""
    parts: set[ast.AST] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            parts.update(node.values[1:])
        elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
            parts.add(node.right)
    return parts


def _imported_by(statement: ast.Import | ast.ImportFrom) -> set[str]:
    """List each module that a statement may load, with the packages above it."""
    package = getattr(statement, "module", None)
    modules = set()
    for alias in statement.names:
        parts = alias.name.split(".")
        if package:
            parts = package.split(".") + parts
        for length in range(1, len(parts) + 1):
            modules.add("/".join(parts[:length]))
    return modules
