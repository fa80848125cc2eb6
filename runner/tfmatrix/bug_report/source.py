"""Read a case's code, without running it, and fit it into a script."""

import ast
import re
from collections.abc import Iterator
from dataclasses import dataclass

from tfmatrix.errors import Problem

_USUAL_IMPORTS = ("import numpy as np", "import tensorflow as tf")


@dataclass(frozen=True)
class Source:
    body: str  # without what the script has already, or must not run
    futures: list[str]
    names: set[str]  # all that it binds at the top level
    holders: list[str]  # those of them that may hold variables, in order
    constants: dict[str, object]


def _bound(node: ast.AST) -> Iterator[tuple[str, bool]]:
    """The global names that a statement binds, each with whether it may hold variables."""
    if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
        yield node.name, False
        yield from ((name, True) for inner in ast.walk(node) if isinstance(inner, ast.Global) for name in inner.names)
    elif isinstance(node, ast.Import | ast.ImportFrom):
        own = isinstance(node, ast.ImportFrom) and not re.match(
            "typing|collections|tensorflow|keras", node.module or ""
        )
        yield from (((alias.asname or alias.name).partition(".")[0], own) for alias in node.names)
    elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
        yield node.id, True
    else:
        yield from (found for child in ast.iter_child_nodes(node) for found in _bound(child))


def _constants(statements: list[ast.stmt]) -> Iterator[tuple[str, object]]:
    for node in statements:
        if isinstance(node, ast.Assign | ast.AnnAssign) and isinstance(node.value, ast.Constant):
            yield from ((name, node.value.value) for name, _ in _bound(node))


def read(code: str, entry: str) -> Source:
    try:
        statements = ast.parse(code).body
    except (SyntaxError, ValueError) as error:
        raise Problem(f"{entry} is not valid Python ({error}); mend the case and run it again") from None
    lines: list[str | None] = [*code.split("\n")]
    futures, kept = [], []
    for node in statements:
        text = ast.unparse(node)
        is_future = text.startswith("from __future__ ")
        alone = sum(other.lineno <= node.lineno <= (other.end_lineno or 0) for other in statements) == 1
        if alone and (is_future or text in _USUAL_IMPORTS or text.startswith("if __name__ == '__main__':")):
            futures += [text] if is_future else []
            for number in range(node.lineno - 1, node.end_lineno or 0):
                lines[number] = None
        else:
            kept.append(node)
    body = "\n".join(line for line in lines if line is not None).strip("\n")
    bound, constants = [found for node in kept for found in _bound(node)], dict(_constants(kept))
    holders = [name for name, holds in bound if holds and not constants.get(name) and name not in ("WRAP", "SAME")]
    body = re.sub(r"\n{4,}(?=def |class |@|\w+ = )", "\n\n\n", body)
    return Source(body, futures, {name for name, _ in bound}, list(dict.fromkeys(holders)), constants)


def joined(script: str, mark: str, source: Source) -> str:
    """The script with the case in place of `mark`. Where both use a name, the script's gives way."""
    statements = ast.parse(script).body
    own = {name for node in statements if not isinstance(node, ast.Import) for name, _ in _bound(node)} | {"np", "tf"}
    for name in own & source.names:
        script = re.sub(rf"(?<![\w.\"'/]){name}\b(?![\"'/])", f"{name}_", script)
    return script.replace(mark, source.body, 1)
