"""Write same_draws.py, which gives a script the random numbers and the order of data that the arms had.

It is the worker's own code, so the two cannot drift apart.
"""

from pathlib import Path

from tfmatrix import worker
from tfmatrix.bug_report.script import filling, joining
from tfmatrix.bug_report.script.given_model import GivenModel

FILE = "same_draws.py"

_SOURCES = ("wrappers", "layer_names", "draws/callers", "draws/numbers", "draws/streams", "shuffles")
_DOCSTRING = '''"""Gives dropout the same random numbers, and shuffled data the same order, in every mode and version.

reproduce.py imports this. Nothing here is about the difference that it shows.
"""'''


def beside_script(model: GivenModel) -> dict[str, bytes]:
    """Give the file by its name, if the script needs it."""
    wanted = []
    if model.fixes_draws:
        wanted += ["fix_draws", "starting_states"]
    if model.fixes_shuffles:
        wanted.append("fix_shuffles")
    if not wanted:
        return {}

    statements = []
    for name in _SOURCES:
        statements += filling.statements_in(Path(worker.__file__).parent / "tf" / f"{name}.py", given=None)
    return {FILE: joining.module_text(_DOCSTRING, statements, wanted).encode()}
