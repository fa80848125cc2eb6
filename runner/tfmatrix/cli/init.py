"""tfmatrix init"""

import argparse
import ast
import json
import os
from pathlib import Path

from tfmatrix import shipped
from tfmatrix.errors import Problem

_TEMPLATE = """\
cases = [{entry}]{remark}
{modes}
# Every combination is a cell. The first is the baseline, which the others are held against.
[matrix]
tensorflow = ["2.15.1", {{ version = "2.21.0", keras = "3.15.1" }}, "2.22.0"]
onednn = [true, false]
"""


def arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "path", nargs="?", type=Path, metavar="PATH", help="a saved model, a script or a case; default: resnet50"
    )


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _for_python(path: Path, place: str) -> tuple[str, str]:
    """A file with a step() is a case. For a script, guess its results: the variables that it prints, or sets last."""
    try:
        tree = ast.parse(path.read_bytes())
    except (SyntaxError, ValueError) as error:
        raise Problem(f"{path} is not valid Python: {error}") from None
    functions = {node.name for node in tree.body if isinstance(node, ast.FunctionDef)}
    statements = [node for node in tree.body if not isinstance(node, ast.FunctionDef | ast.ClassDef)]
    nodes = [node for statement in statements for node in ast.walk(statement)]
    if "step" in functions and not any(isinstance(node, ast.Name) and node.id == "step" for node in nodes):
        return place, ""
    assigned = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    prints = [node for node in nodes if isinstance(node, ast.Call) and getattr(node.func, "id", "") == "print"]
    printed = [
        node.id for call in prints for node in ast.walk(call) if isinstance(node, ast.Name) and node.id in assigned
    ]
    called = {node.func.id for node in nodes if isinstance(node, ast.Call) and isinstance(node.func, ast.Name)}
    outputs = [name for name in dict.fromkeys(printed or assigned[-1:]) if name not in called]
    return (
        f"{{ script = {place}, outputs = [{', '.join(map(_quoted, outputs))}] }}",
        "  # check these: top-level arrays to compare",
    )


def _for_path(path: Path) -> str:
    if not path.exists():
        raise Problem(f"{path} does not exist; name a saved model, a script or a case")
    place = _quoted(Path(os.path.relpath(path)).as_posix())
    if path.suffix == ".py":
        entry, remark = _for_python(path, place)
    elif path.suffix in (".keras", ".h5", ".hdf5") or any(path.glob("saved_model.pb*")):
        entry, remark = f"{{ model = {place} }}", '  # for real inputs, add inputs = "batch.npz"'
    else:
        raise Problem(f"{path} is no .keras file, .h5 file, SavedModel folder or Python file")
    return _TEMPLATE.format(
        entry=entry, remark=remark, modes="" if "script =" in entry else 'modes = ["eager", "graph"]\n'
    )


def main(args: argparse.Namespace) -> int:
    text = _for_path(args.path) if args.path else shipped.MATRIX.read_text()
    try:
        with open("matrix.toml", "x", encoding="utf-8") as file:
            file.write(text)
    except FileExistsError:
        raise Problem("matrix.toml exists already; edit it, or move it away first") from None
    print("Wrote matrix.toml. See its cells with `tfmatrix plan`, and run them with `tfmatrix run`.")
    return 0
