"""Tell a case from a script, and both from a file of tests.

No environment exists yet in which the file could be imported, and to import a script would be to run it. So this goes
by the file's syntax.
"""

import ast
import enum
import fnmatch
from collections.abc import Iterator, Sequence
from pathlib import Path

from tfmatrix.errors import Problem

_STEP = "step"
_INPUTS = "inputs"
_BUILD = "build"
_FUNCTIONS_OF_A_CASE = (_STEP, _INPUTS, _BUILD, "reference")

_NAMES_OF_TEST_FILES = ("test_*.py", "*_test.py", "tests.py")
_PYTEST = "pytest"

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_LOOPS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)
# The expressions whose value may be a function.
_MAYBE_FUNCTIONS = (ast.Lambda, ast.Call, ast.Name, ast.Attribute, ast.IfExp, ast.Subscript)


class Role(enum.Enum):
    CASE = enum.auto()
    SCRIPT = enum.auto()
    TESTS = enum.auto()


def parse(path: Path) -> ast.Module:
    try:
        return ast.parse(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise Problem(f"{path} is not valid Python: {error}") from None


def role_of(path: Path) -> Role:
    top = _TopLevel(parse(path), path.parent)
    if _is_case(top):
        return Role.CASE
    if _holds_tests(top, path.name):
        return Role.TESTS
    return Role.SCRIPT


class _TopLevel:
    """What a file defines, and what it does when it is run."""

    def __init__(self, module: ast.Module, folder: Path) -> None:
        self.module = module
        # The statement that last gives each name a value that may be a function or a class.
        self.bindings: dict[str, ast.stmt] = {}
        self.on_import: list[ast.stmt] = []
        self.as_main: list[ast.stmt] = []  # those under `if __name__ == "__main__"`

        self._bind_star_imports(folder)
        for statement in module.body:
            if isinstance(statement, ast.If) and "__name__" in _names_in([statement.test]):
                self.as_main += statement.body
            else:
                self._take(statement)

    def _bind_star_imports(self, folder: Path) -> None:
        for statement in self.module.body:
            if isinstance(statement, ast.ImportFrom) and statement.names[0].name == "*":
                neighbour = folder.joinpath(*str(statement.module).split(".")).with_suffix(".py")
                if neighbour.is_file():
                    definitions = [node for node in parse(neighbour).body if isinstance(node, _DEFINITIONS)]
                    self.bindings.update({node.name: node for node in definitions})

    def _take(self, statement: ast.stmt) -> None:
        if isinstance(statement, _DEFINITIONS):
            self.bindings[statement.name] = statement
        elif isinstance(statement, ast.Import | ast.ImportFrom):
            self.bindings.update({alias.asname or alias.name: statement for alias in statement.names})
        elif isinstance(statement, ast.If):
            for inner in [*statement.body, *statement.orelse]:
                self._take(inner)
        elif isinstance(statement, ast.Try):
            for inner in [*statement.body, *statement.orelse, *statement.finalbody]:
                self._take(inner)
        elif names := _case_functions_set_by(statement):
            for name in names:
                self.bindings.setdefault(name, statement)  # `step = tf.function(step)` keeps the definition
        else:
            self.on_import.append(statement)

    def reached_from(self, roots: Sequence[ast.AST]) -> list[ast.AST]:
        """List some code together with the functions and classes that it names, those that they name, and so on."""
        reached = list(roots)
        for code in reached:
            for name in _names_in([code]):
                definition = self.bindings.get(name)
                if isinstance(definition, _DEFINITIONS) and definition not in reached:
                    reached.append(definition)
        return reached

    def uses(self, name: str, roots: Sequence[ast.AST]) -> bool:
        return name in _names_in(self.reached_from(roots))

    def uses_in_a_loop(self, name: str) -> bool:
        running = self.reached_from([*self.on_import, *self.as_main])
        loops = [node for node in _walk(running) if isinstance(node, _LOOPS)]
        return self.uses(name, loops)

    @property
    def does_work(self) -> bool:
        """Whether running the file does more than to give names their values."""
        for statement in self.on_import:
            is_call = isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Call)
            if is_call or isinstance(statement, ast.For | ast.While | ast.With):
                return True
        return bool(self.as_main)


def _walk(roots: Sequence[ast.AST]) -> Iterator[ast.AST]:
    for root in roots:
        yield from ast.walk(root)


def _names_in(roots: Sequence[ast.AST]) -> set[str]:
    return {node.id for node in _walk(roots) if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Load)}


def _case_functions_set_by(statement: ast.stmt) -> list[str]:
    if not isinstance(statement, ast.Assign) or not isinstance(statement.value, _MAYBE_FUNCTIONS):
        return []
    targets = [node.id for node in _walk(statement.targets) if isinstance(node, ast.Name)]
    if set(targets) <= set(_FUNCTIONS_OF_A_CASE):
        return targets
    return []


def _count_of_needed_arguments(binding: ast.stmt) -> int:
    if not isinstance(binding, ast.FunctionDef):
        return 0
    arguments = binding.args
    return len(arguments.posonlyargs) + len(arguments.args) - len(arguments.defaults)


# ---- Cases


def _is_case(top: _TopLevel) -> bool:
    """Scripts have functions called `step` too. The difference is that they call them themselves."""
    step = top.bindings.get(_STEP)
    if step is None or isinstance(step, ast.ClassDef):
        return False
    if _returns_a_dict(top.bindings.get(_INPUTS)):
        return True
    if top.uses(_STEP, top.on_import) or top.uses_in_a_loop(_STEP):
        return False

    # What is left either never uses its step, or tries it once under `if __name__ == "__main__"`.
    if _is_function(top.bindings.get(_INPUTS)):
        return True
    if isinstance(step, ast.Assign):  # it may be no function, as in `step = tf.Variable(0)`
        return not top.does_work and (_is_function(step) or _BUILD in top.bindings)

    arguments_at_hand = 1 if _BUILD in top.bindings else 0
    needs_no_inputs = isinstance(step, ast.FunctionDef) and _count_of_needed_arguments(step) == arguments_at_hand
    return needs_no_inputs or not top.does_work


def _returns_a_dict(inputs: ast.stmt | None) -> bool:
    """Tell whether inputs() visibly gives names and arrays, as that of a case does."""
    if inputs is None or _count_of_needed_arguments(inputs):
        return False

    for node in ast.walk(inputs):
        if isinstance(node, ast.Return):
            value = node.value
        elif isinstance(node, ast.Lambda) and isinstance(inputs, ast.Assign):
            value = node.body
        else:
            continue
        is_dict_call = isinstance(value, ast.Call) and _names_in([value.func]) == {"dict"}
        if is_dict_call or isinstance(value, ast.Dict | ast.DictComp):
            return True
    return False


def _is_function(binding: ast.stmt | None) -> bool:
    if isinstance(binding, ast.Assign):  # most often it is not, as in `inputs = keras.Input(…)`
        return any(isinstance(node, ast.Lambda) for node in ast.walk(binding))
    return binding is not None


# ---- Tests


def _holds_tests(top: _TopLevel, file_name: str) -> bool:
    """A script may well have a `test_step`, or be called test_model.py. But it calls its functions itself."""
    if any(_is_test_case_class(binding) for binding in top.bindings.values()):
        return True

    has_pytest = _imports_pytest(top.module)
    if has_pytest and not top.does_work:
        return True

    used = _names_in([top.module])
    tests = [name for name, binding in top.bindings.items() if _is_named_as_test(binding) and name not in used]
    if not tests:
        return False
    if has_pytest or not top.does_work:
        return True

    is_named_as_tests = any(fnmatch.fnmatchcase(file_name, pattern) for pattern in _NAMES_OF_TEST_FILES)
    return is_named_as_tests and not top.as_main


def _is_test_case_class(binding: ast.stmt) -> bool:
    if not isinstance(binding, ast.ClassDef):
        return False
    return any(ast.unparse(base).endswith("TestCase") for base in binding.bases)


def _is_named_as_test(binding: ast.stmt) -> bool:
    if isinstance(binding, ast.ClassDef):
        return binding.name.startswith("Test")
    return isinstance(binding, _DEFINITIONS) and binding.name.startswith("test")


def _imports_pytest(module: ast.Module) -> bool:
    for statement in module.body:
        if isinstance(statement, ast.Import) and any(alias.name == _PYTEST for alias in statement.names):
            return True
        if isinstance(statement, ast.ImportFrom) and statement.module == _PYTEST:
            return True
    return False
