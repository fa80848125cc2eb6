"""A whole run in a few lines: how many rows failed, and where they ran."""

import collections
from collections.abc import Sequence

from tfmatrix.judge import unchecked
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.plan import axes
from tfmatrix.report import weak_rows
from tfmatrix.report.phrases import counted, distinct, listed, ratio_range
from tfmatrix.store.documents import CellRecord
from tfmatrix.store.results import Results


def of_rows(rows: Sequence[Row], *, interrupted: bool) -> str:
    """Counts the failures, and says how small a fault the other rows could have seen."""
    parts = []
    if interrupted:
        parts.append("Interrupted.")

    accepted = [row for row in rows if row.comparison.accepted]
    if accepted:
        parts.append(f"{_failures(rows)}; {len(accepted)} accepted.")
    else:
        parts.append(f"{_failures(rows)}.")

    parts += _not_compared(rows)

    visible = _smallest_visible_faults(rows)
    if visible:
        parts.append(f"The smallest fault that a passing row could have seen: {ratio_range(visible)}.")
    parts.append(weak_rows.summary(rows))
    return " ".join(filter(None, parts))


def what_is_missing(results: Results) -> str:
    """Says which part of the matrix these results lack, as after `--case` or `--cell`. It is empty if none."""
    cases = {arm.case for arm in results.manifest.arms}
    cells = {arm.cell for arm in results.manifest.arms}

    shares = []
    if len(cases) < len(results.cases):
        shares.append(f"{len(cases)} of {len(results.cases)} cases")
    if len(cells) < len(results.cells):
        shares.append(f"{len(cells)} of {len(results.cells)} cells")
    if not shares:
        return ""

    text = f"These results are partial: only {' and '.join(shares)} ran."
    baseline = results.manifest.baseline
    if baseline not in cells:
        text += f" The baseline [{results.labels[baseline]}] did not, so nothing was held against it."
    return text


def cores_of(cell: CellRecord) -> str:
    cores = cell.machine.get("cores")
    return "1 core" if cores == 1 else f"{cores} cores"


def machines(cells: Sequence[CellRecord]) -> list[str]:
    """Describes where the cells ran, once for each kind of place."""
    found = []
    for cell in cells:
        if not cell.machine:
            continue
        platform = cell.axes[axes.PLATFORM.name]
        text = f"{platform}, {cell.machine.get('cpu')}, {cores_of(cell)}, {cell.backend}"
        if cell.emulated:
            text += ", emulated"
        found.append(text)
    return distinct(found)


def _failures(rows: Sequence[Row]) -> str:
    judged = [row for row in rows if row.verdict != "unsupported"]
    total = counted(len(judged), "row")

    failing = collections.Counter(row.verdict for row in rows if row.fails)
    if not failing:
        return f"No failure in {total}"
    counts = ", ".join(f"{count} {verdict}" for verdict, count in failing.most_common())
    return f"{failing.total()} of {total} failed ({counts})"


def _not_compared(rows: Sequence[Row]) -> list[str]:
    """Names the cases that pass with nothing, or next to nothing, compared."""
    by_case = collections.defaultdict(list)
    for row in rows:
        by_case[row.case].append(row)

    found = []
    without_values = [case for case in by_case if unchecked.compares_no_value(by_case[case])]
    if without_values:
        found.append(f"No value was compared for {listed(without_values)}.")

    alone = [case for case in by_case if unchecked.only_repeats(by_case[case])]
    if alone:
        found.append(f"Only two runs of the same thing were compared for {listed(alone)}.")
    return found


def _smallest_visible_faults(rows: Sequence[Row]) -> list[float]:
    found = []
    for row in rows:
        visible = row.comparison.measures.smallest_visible_fault
        if visible and row.verdict in AGREEING and row.against != "repeat":
            found.append(visible)
    return found
