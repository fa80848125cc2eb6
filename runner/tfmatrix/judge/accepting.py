"""Known differences: [[accept]]."""

import fnmatch
from collections.abc import Sequence

from tfmatrix.judge.pairs import Outcome
from tfmatrix.judge.verdicts import FAILING, Finding
from tfmatrix.plan.axes import AxisValues
from tfmatrix.plan.matching import matches
from tfmatrix.store.documents import Accept


def names(accept: Accept, case: str) -> bool:
    """Whether an entry is about this case, in whichever row."""
    return accept.case == case or fnmatch.fnmatchcase(case, accept.case)


def applies(accept: Accept, case: str, mode: str, against: str, cell: AxisValues) -> bool:
    in_row = accept.mode in (None, mode) and accept.against in (None, against)
    return names(accept, case) and in_row and matches(accept.axes, cell)


def _covers(accept: Accept, finding: Finding) -> bool:
    spellings = {finding.name, finding.name.partition("@")[0], *finding.name.split(" = ")}
    named = not accept.outputs or any(
        fnmatch.fnmatchcase(name, glob) or name.startswith(f"{glob}/") for name in spellings for glob in accept.outputs
    )
    return named and (accept.limit is None or (finding.difference is not None and finding.difference <= accept.limit))


def covering(outcome: Outcome, candidates: Sequence[Accept]) -> tuple[list[Accept], list[Finding] | None]:
    """The entries that cover some of a failure, and the failing tensors that none covers.

    The second is None if the failure is not about tensors and stands. What did not run is never accepted.
    """
    if outcome.verdict not in FAILING:
        return [], []
    failing = [finding for finding in outcome.findings if finding.verdict in FAILING]
    if not failing:
        whole = [a for a in candidates if not a.outputs and a.limit is None and outcome.verdict != "not-run"]
        return whole, [] if whole else None
    used = [accept for accept in candidates if any(_covers(accept, finding) for finding in failing)]
    return used, [finding for finding in failing if not any(_covers(accept, finding) for accept in used)]
