"""Find the expressions of a script that describe its environment, such as a version or the memory in use."""

from __future__ import annotations

import ast
import collections
from collections.abc import Sequence

_WORDS = {
    "__version__", "__git_version__", "version", "version_info", "VERSION", "GIT_VERSION", "COMPILER_VERSION",
    "platform", "sysconfig", "python_version", "list_physical_devices", "list_logical_devices", "list_local_devices",
    "get_visible_devices", "is_gpu_available", "gpu_device_name", "is_built_with_cuda", "is_built_with_gpu_support",
    "is_built_with_rocm", "is_built_with_xla", "cpu_count", "getpid", "get_intra_op_parallelism_threads",
    "get_inter_op_parallelism_threads", "get_experimental_options", "memory_info", "memory_full_info", "virtual_memory",
    "memory_percent", "cpu_percent", "get_memory_info", "get_traced_memory", "getrusage", "getsizeof", "getrefcount",
    "getsize", "st_size", "get_objects", "collect", "executing_eagerly", "functions_run_eagerly",
    "experimental_get_tracing_count", "get_config", "summary", "to_json",
}  # fmt: skip
# What these return describes the environment if their arguments do. Any other function may compute a real result.
_PLAIN_FUNCTIONS = {
    "abs", "bool", "float", "int", "len", "list", "map", "max", "min", "parse", "round", "str", "sum", "tuple",
    "Version",
}  # fmt: skip
_INSPECTING_FUNCTIONS = ("hasattr", "id", "hash")


def called_name(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def is_text(node: ast.AST) -> bool:
    """Say whether an expression plainly makes a string."""
    if isinstance(node, ast.BinOp):
        return is_text(node.left) or is_text(node.right)
    if isinstance(node, ast.Call):
        return called_name(node) in ("str", "repr", "format", "join")
    return isinstance(node, ast.JoinedStr) or isinstance(getattr(node, "value", None), str)


def _is_constant(node: ast.AST) -> bool:
    """As `1024 ** 2` is."""
    return not any(isinstance(part, ast.Name) for part in ast.walk(node))


def _definitions(tree: ast.AST) -> dict[str, list[ast.AST | None]]:
    """List the values that each name is given, and those that the function of that name returns.

    None stands for a value that is not written out, such as a parameter's or a loop variable's.
    """
    found: dict[str, list[ast.AST | None]] = collections.defaultdict(list)
    assigned: dict[ast.AST, ast.AST] = {}
    for node in ast.walk(tree):  # it meets a statement before its parts
        if isinstance(node, ast.Assign) and not isinstance(node.value, ast.Tuple):
            for target in node.targets:
                assigned.update(dict.fromkeys(getattr(target, "elts", [target]), node.value))
        elif isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
            found[node.id].append(assigned.get(node))
        elif isinstance(node, ast.arg):
            found[node.arg].append(None)
        elif isinstance(node, ast.FunctionDef):
            returns = [inner.value for inner in ast.walk(node) if isinstance(inner, ast.Return)]
            found[node.name] += returns or [None]
    return found


class Asides:
    """Follows such values through the names of one file. When in doubt, a value counts as a result."""

    def __init__(self, tree: ast.AST) -> None:
        definitions = _definitions(tree)
        self._own_functions = {node.name for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}
        self._names: set[str] = set()
        while True:
            # A name that is also used for something else, as `x` or `result` may be, is not one of them.
            found = {name for name, values in definitions.items() if all(map(self.holds, values))}
            if found <= self._names:
                return
            self._names |= found

    def holds(self, node: ast.AST | None) -> bool:
        """Say whether an expression describes the environment, and nothing else."""
        if isinstance(node, ast.Name):
            return node.id in self._names
        if isinstance(node, ast.Attribute):
            return node.attr in _WORDS or self.holds(node.value)
        if isinstance(node, ast.Call):
            return self._holds_for_call(node)
        if isinstance(node, ast.Subscript):
            return self.holds(node.value)
        if isinstance(node, ast.UnaryOp):
            return self.holds(node.operand)
        if isinstance(node, ast.BinOp):
            return not is_text(node) and self._holds_for_all([node.left, node.right])
        if isinstance(node, ast.BoolOp):
            return self._holds_for_all(node.values)
        if isinstance(node, ast.Compare):
            return any(map(self.holds, [node.left, *node.comparators]))
        if isinstance(node, ast.IfExp):
            return self.holds(node.test) and is_text(node.body) and is_text(node.orelse)
        return False

    def _holds_for_call(self, call: ast.Call) -> bool:
        name = called_name(call)
        if name in self._own_functions:
            return name in self._names
        if name in _WORDS or name in _INSPECTING_FUNCTIONS or self.holds(call.func):
            return True
        return name in _PLAIN_FUNCTIONS and any(map(self.holds, call.args))

    def _holds_for_all(self, operands: Sequence[ast.AST]) -> bool:
        varying = [operand for operand in operands if not _is_constant(operand)]
        return bool(varying) and all(map(self.holds, varying))
