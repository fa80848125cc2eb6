"""Turn a Jupyter notebook into the script that its code cells make. What the cells once printed stays behind."""

import ast
import itertools
import re
import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfmatrix.errors import Problem
from tfmatrix.plan.reading import read_text
from tfmatrix.worker.shared import notebook_cells

SUFFIX = notebook_cells.SUFFIX

_NOTEBOOK_FORMAT = 4
_TAG_TO_SKIP = "skip-execution"  # as nbclient reads it
_LONGEST_QUOTE = 40
_MOST_QUOTES = 4

# These magics run the Python code that they are given, and only time it or hide what it prints.
_MAGICS_AROUND_CODE = ("time", "timeit", "prun", "capture")
_THEIR_OPTIONS = re.compile(r"^(\s*(-[nrp]\s*\d+|-[a-z]|--[\w-]+)\s)*\s*")
# These only change how a notebook looks or reloads, so leaving them out is not worth a note.
_MAGICS_FOR_LOOKS = ("matplotlib", "config", "load_ext", "reload_ext", "autoreload", "pinfo", "pinfo2", "html")

_OPENING = """\
import builtins as _builtins, os as _os, pathlib as _pathlib
_builtins.display = lambda *values, **options: print(*values)
"""
_LAST_VALUE = "_"  # IPython's name for it too


@dataclass(frozen=True)
class NotebookScript:
    source: str
    notes: list[str]


@dataclass
class _Reader:
    """Makes Python of one cell after another."""

    skipped: list[str] = field(default_factory=list)
    future_imports: list[str] = field(default_factory=list)

    def cell(self, text: str, shows_last_value: bool = True) -> list[str]:
        """Return the lines of a cell's code. Each stays where it was, unless it is in a magic for the whole cell."""
        from IPython.core.inputtransformer2 import TransformerManager  # slow to import, and seldom needed

        code = TransformerManager().transform_cell(text)  # type: ignore[no-untyped-call]
        lines = code.rstrip("\n").split("\n")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                tree = ast.parse(code)
        except SyntaxError:  # each cell's own Python then reports it, or understands it
            return lines

        if shows_last_value and tree.body and _shows_a_value(tree.body[-1], lines):
            _show_value(tree.body[-1], lines)

        statements = [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]
        for statement in sorted(statements, key=lambda node: node.lineno, reverse=True):
            replacement = self._replacement(statement)
            if replacement is not None:
                _replace(statement, lines, replacement)
        return lines

    def _replacement(self, statement: ast.stmt) -> list[str] | None:
        if isinstance(statement, ast.ImportFrom) and statement.module == "__future__":
            self.future_imports.append(ast.unparse(statement))  # any cell may have one, but a script must open with it
            return ["pass"]

        request = _request_to_ipython(statement)
        if request is None:
            return None

        method, words = request
        if isinstance(statement, ast.Assign):
            return [f"{ast.unparse(statement.targets[0])} = {self._value_of(method, words)}"]
        if method == "run_line_magic":
            return self._line_magic(*words)
        if method == "run_cell_magic":
            return self._cell_magic(*words)
        return self._skip(f"!{words[0]}")

    def _value_of(self, method: str, words: list[str]) -> str:
        """Write the right side of a line such as `history = %time model.fit(x, y)` or `files = !ls`."""
        if method == "getoutput":
            self._skip(f"!{words[0]}")
            return "[]"
        if words[0] == "time":
            return words[1]
        self._skip(f"%{words[0]}")
        return "None"

    def _line_magic(self, name: str, rest: str) -> list[str]:
        if name in _MAGICS_AROUND_CODE:
            return self.cell(_THEIR_OPTIONS.sub("", rest), shows_last_value=False)
        if name == "cd" and rest:
            folder = rest.strip("'\"")
            return [f"_os.chdir({folder!r})"]
        if name in ("env", "set_env") and (setting := re.fullmatch(r"(\w+)\s*[=\s]\s*(.*)", rest)):
            return [f"_os.environ[{setting[1]!r}] = {setting[2]!r}"]
        if name in _MAGICS_FOR_LOOKS:
            return ["pass"]
        return self._skip(f"%{name} {rest}")

    def _cell_magic(self, name: str, rest: str, body: str) -> list[str]:
        if name in _MAGICS_AROUND_CODE:
            set_up = "pass"
            if name == "timeit":  # its own line may prepare what the cell times
                set_up = _THEIR_OPTIONS.sub("", f"{rest} ") or set_up
            return [set_up, *self.cell(body, shows_last_value=name == "time")]
        if name == "writefile" and not rest.startswith("-"):
            return [f"_pathlib.Path({rest.strip()!r}).write_text({body!r}, encoding='utf-8')"]
        if name in _MAGICS_FOR_LOOKS:
            return ["pass"]
        return self._skip(f"%%{name} {rest}")

    def _skip(self, line: str) -> list[str]:
        # Only the command is quoted, since its arguments may hold an address with a password.
        self.skipped.append(line.split()[0][:_LONGEST_QUOTE])
        return ["pass"]


def _request_to_ipython(statement: ast.stmt) -> tuple[str, list[str]] | None:
    """Read a statement that the transformer wrote, such as `get_ipython().system('ls')`, as its method and words."""
    if not isinstance(statement, ast.Expr | ast.Assign):
        return None
    match statement.value:
        case ast.Call(func=ast.Attribute(value=ast.Call(func=ast.Name(id="get_ipython")), attr=method), args=given):
            words = [word.value for word in given if isinstance(word, ast.Constant) and isinstance(word.value, str)]
            word_counts = {"system": 1, "getoutput": 1, "run_line_magic": 2, "run_cell_magic": 3}
            if len(words) == word_counts.get(method):
                return method, words
    return None


def _replace(statement: ast.stmt, lines: list[str], replacement: list[str]) -> None:
    first = statement.lineno - 1
    last = statement.end_lineno or statement.lineno
    indent = lines[first][: statement.col_offset]
    blanks = [""] * (last - first - len(replacement))
    lines[first:last] = [indent + line for line in replacement] + blanks


def _shows_a_value(statement: ast.stmt, lines: list[str]) -> bool:
    """Say whether a cell's last statement is one whose value a notebook shows. A semicolon after it hides that."""
    if not isinstance(statement, ast.Expr) or _request_to_ipython(statement):
        return False
    last_line = lines[(statement.end_lineno or statement.lineno) - 1].encode()  # ast counts columns in bytes
    return not last_line[statement.end_col_offset :].lstrip().startswith(b";")


def _show_value(statement: ast.stmt, lines: list[str]) -> None:
    line = lines[statement.lineno - 1].encode()
    before = line[: statement.col_offset].decode()
    after = line[statement.col_offset :].decode()
    lines[statement.lineno - 1] = f"{before}{_LAST_VALUE} = {after}"
    lines.append(f"if {_LAST_VALUE} is not None: print({_LAST_VALUE})")


def _parse(path: Path) -> Any:
    import nbformat  # slow to import, and seldom needed

    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about a cell's missing id, and the like
            notebook = nbformat.reads(read_text(path), as_version=_NOTEBOOK_FORMAT)  # type: ignore[no-untyped-call]
    except (ValueError, AttributeError, KeyError, TypeError, nbformat.ValidationError):
        raise Problem(f"{path.name} is not a notebook that Jupyter can open; save it again from there") from None

    language = notebook.get("metadata", {}).get("kernelspec", {}).get("language", "python")
    if language.lower() != "python":
        raise Problem(f"{path.name} is a notebook for {language}, and tfmatrix runs only Python")
    return notebook


def _note_on_skipped(commands: list[str]) -> str:
    distinct = list(dict.fromkeys(commands))
    quoted = ", ".join(distinct[:_MOST_QUOTES])
    if len(distinct) > _MOST_QUOTES:
        quoted += f" and {len(distinct) - _MOST_QUOTES} more"
    return f"the notebook's shell lines and magics were skipped: {quoted}"


def _is_blank(line: str) -> bool:
    return not line.strip()


def as_script(path: Path) -> NotebookScript:
    """Join the code cells, each under a comment with its number among them."""
    reader = _Reader()
    code_cells = [cell for cell in _parse(path).get("cells", []) if cell.get("cell_type") == "code"]

    lines = []
    for number, cell in enumerate(code_cells, start=1):
        text = cell.get("source", "").replace("\r\n", "\n")
        if text.strip() and _TAG_TO_SKIP not in cell.get("metadata", {}).get("tags", []):
            blank_lines = itertools.takewhile(_is_blank, text.split("\n"))  # IPython drops these
            lines += ["", notebook_cells.heading(number), *blank_lines, *reader.cell(text)]
    if not lines:
        raise Problem(f"{path.name} has no code cell")

    notes = []
    if reader.skipped:
        notes.append(_note_on_skipped(reader.skipped))
    source = "\n".join([*reader.future_imports, *_OPENING.splitlines(), *lines]) + "\n"
    return NotebookScript(source, notes)
