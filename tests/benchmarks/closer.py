"""What a second look costs: `run --fresh --closer` against `run --fresh`, where rows are weak and where none is.

Usage: closer.py [ROUNDS]. Each round times both in turn; the figures are medians of the rounds' ratios.
"""

import statistics
import sys

import harness
from support import BASELINE, NEW
from tabulate import tabulate

CASES = ("resnet50", "mlp-drift")


def largest_blind_spot(rows):
    return max(row["smallest_visible_fault_worst"] or 0 for row in rows if row["against"] != "repeat")


def measure(project, rounds):
    """Returns the time of each run with the flag over that without, and the largest blind spot of each kind of run."""
    project.tfmatrix("freeze", "--out", "frozen")
    ratios = []
    for _ in range(rounds):
        plain, _ = harness.timed(lambda: project.tfmatrix("run", "--fresh", "--out", "plain"))
        closer, _ = harness.timed(lambda: project.tfmatrix("run", "--fresh", "--closer", "--out", "closer"))
        ratios.append(closer / plain)
    return ratios, [largest_blind_spot(project.rows(results)) for results in ("plain", "closer")]


def main(rounds=3):
    lines = []
    for case in CASES:
        with harness.project() as project:
            project.matrix(f"[{BASELINE}, {NEW}]", f'["{case}"]', axes="onednn = true")
            ratios, blind_spots = measure(project, rounds)
        ratio = f"{statistics.median(ratios):.2f} ({min(ratios):.2f} to {max(ratios):.2f})"
        lines.append([case, ratio, *blind_spots])

    print(tabulate(lines, ["case", "time with --closer", "blind spot without", "with"], floatfmt=".1e"))
    print(f"\n{rounds} rounds on {harness.machine()}")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
