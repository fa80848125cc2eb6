"""Find the modules that a run could not import. Python names them only in the words of its error."""

import re
import sys
from collections.abc import Collection

from packaging.specifiers import SpecifierSet

from tfmatrix.checking.pins import Pins
from tfmatrix.store.results import Results

# Python's own words, and those of pandas.
_NO_MODULE = re.compile(r"(?:No module named|Missing optional dependency) '(?P<module>\w+)'")


def in_cells(results: Results, cell_ids: Collection[str]) -> list[str]:
    """List the top-level modules that some arm lacked. A part that a package has lost is a break, and not listed."""
    found = []
    for arm in results.manifest.arms:
        if arm.cell not in cell_ids:
            continue
        lacking = _NO_MODULE.search(results.load(arm).evidence.message)
        if lacking and lacking["module"] not in sys.stdlib_module_names:
            found.append(lacking["module"])
    return list(dict.fromkeys(found))


def in_no_cell(modules: Collection[str], results: Results) -> list[str]:
    """Pick the top-level modules that none of the cells' packages seems to hold."""
    installed: dict[str, SpecifierSet] = {"tensorflow": SpecifierSet()}
    for cell in results.manifest.cells:
        installed.update(dict.fromkeys(cell.packages, SpecifierSet()))
    at_hand = Pins(origin="the cells", specifiers=installed)

    lacking = {module.partition(".")[0] for module in modules if not at_hand.distributions_of(module)}
    return sorted(lacking)
