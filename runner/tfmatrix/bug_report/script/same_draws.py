"""Write same_draws.py, which gives a script the random numbers and the order of data that the arms had.

It is the worker's own code, so the two cannot drift apart.
"""

from pathlib import Path

from tfmatrix import worker
from tfmatrix.bug_report.script import filling, joining
from tfmatrix.store.documents import Evidence

FILE = "same_draws.py"

_SOURCES = ("wrappers", "layer_names", "draws/callers", "draws/numbers", "draws/streams", "shuffles")
_DOCSTRING = '''"""Gives dropout the same random numbers, and shuffled data the same order, in every mode and version.

reproduce.py imports this. Nothing here is about the difference that it shows.
"""'''


def draws_randomly(*arms: Evidence) -> bool:
    return any(arm.draws or arm.layers_off for arm in arms)


def shuffles(*arms: Evidence) -> bool:
    return any(arm.has_fixed_shuffles for arm in arms)


def beside_script(*arms: Evidence) -> dict[str, bytes]:
    """Give the file by its name, if these arms need it."""
    wanted = []
    if draws_randomly(*arms):
        wanted += ["fix_draws", "starting_states"]
    if shuffles(*arms):
        wanted.append("fix_shuffles")
    if not wanted:
        return {}

    statements = []
    for name in _SOURCES:
        statements += filling.statements_in(Path(worker.__file__).parent / "tf" / f"{name}.py", given=None)
    return {FILE: joining.module_text(_DOCSTRING, statements, wanted).encode()}
