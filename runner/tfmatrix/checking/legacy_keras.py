"""Tell whether the user has chosen legacy Keras already. A cell has to know before it imports TensorFlow."""

import ast
import os
from collections.abc import Iterator

VARIABLE = "TF_USE_LEGACY_KERAS"

_VALUES_FOR_ON = ("1", "true", "True")
_PACKAGE = "tf_keras"
_SETTERS = ("setdefault", "putenv")


def is_chosen_in_shell() -> bool:
    return os.environ.get(VARIABLE) in _VALUES_FOR_ON


def is_chosen_in(code: ast.Module) -> bool:
    """Look only at what runs in any case. A choice under an `if` or in a function shows when the script runs."""
    for statement in code.body:
        if _imports_the_package(statement):
            return True
        if isinstance(statement, ast.Assign | ast.Expr) and _sets_the_variable(statement):
            return True
    return False


def _imports_the_package(statement: ast.stmt) -> bool:
    modules = []
    if isinstance(statement, ast.Import):
        modules = [alias.name for alias in statement.names]
    elif isinstance(statement, ast.ImportFrom) and statement.module:
        modules = [statement.module]
    return any(module.partition(".")[0] == _PACKAGE for module in modules)


def _sets_the_variable(statement: ast.stmt) -> bool:
    for name, value in _settings_in(statement):
        if name == VARIABLE and value in _VALUES_FOR_ON:
            return True
    return False


def _settings_in(statement: ast.stmt) -> Iterator[tuple[object, object]]:
    """List the names and values of `environ[NAME] = VALUE`, `setdefault`, `putenv` and `update`."""
    for node in ast.walk(statement):
        if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Subscript):
            yield _constant(node.targets[0].slice), _constant(node.value)
        elif isinstance(node, ast.Dict):
            yield from zip(map(_constant, node.keys), map(_constant, node.values), strict=True)
        elif isinstance(node, ast.keyword):
            yield node.arg, _constant(node.value)
        elif isinstance(node, ast.Call) and len(node.args) == 2 and ast.unparse(node.func).endswith(_SETTERS):
            yield _constant(node.args[0]), _constant(node.args[1])


def _constant(node: ast.expr | None) -> object:
    return node.value if isinstance(node, ast.Constant) else None
