"""How many faults the rule catches in each kind of step, and how many clean pairs it calls faulty.

Usage: detection.py [--models N] [--first SEED] [--only KIND] [--keep FOLDER]. Each seed makes one step of
detection_case.py, which runs in two modes in two cells. With `--keep`, the results stay in that folder, and the next
call only judges them again: that is the quick way to try another constant.
"""

import argparse
import collections
import sys
import tempfile
from pathlib import Path

import harness
import numpy as np
from support import BASELINE, OLD
from tabulate import tabulate
from tfmatrix.judge.elementwise import full_values
from tfmatrix.judge.rows import judge
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.store.results import open_results

# The relative sizes of the faults in each kind of step. An update of the wrong sign is off by 2.
ERRORS = {
    "gradients": (1e-2, 1e-3, 1e-4),
    "updates": (2, 0.25, 0.01),
    "masks": (1e-2, 1e-3, 1e-4),
    "16-bit": (0.25, 0.05, 0.02),
    "deep": (0.1, 1e-2, 1e-3),
    "round starts": (1e-2, 1e-3, 1e-4),
}
KINDS = list(ERRORS)
CASE = Path(__file__).with_name("detection_case.py").read_text()
CASE_HEADER = 'KIND = "gradients"\nSEED = 0\nERRORS = ()\n'
OTHER_CELL = f"onednn = true\n[[cell]]\ntensorflow = {OLD}\nonednn = false"
LEAST_SHARE_CAUGHT = 0.95  # of the largest faults


def run(seeds, out):
    with harness.project() as project:
        entries = []
        for seed in seeds:
            kind = kind_of_seed(seed)
            header = f"KIND = {kind!r}\nSEED = {seed}\nERRORS = {ERRORS[kind]}\n"
            project.write(f"cases/seed_{seed}.py", CASE.replace(CASE_HEADER, header))
            mode = "xla" if seed // len(KINDS) % 3 == 2 else "graph"
            entries.append(f'{{ case = "cases/seed_{seed}.py", modes = ["eager", "{mode}"] }}')

        project.matrix(BASELINE, cases=f"[{', '.join(entries)}]", axes=OTHER_CELL)
        project.tfmatrix("run", "--out", out, status=1)


def kind_of_seed(seed):
    return KINDS[seed % len(KINDS)]


def kind_of(row):
    return kind_of_seed(int(row.case.removeprefix("seed_")))


def clean_findings(row):
    return [each for each in row.comparison.findings if not {"faults", "float64"} & set(each.name.split("/"))]


def faulty_findings(row):
    """Give one finding for each size of fault, or none if the row compares no faulty side with a sound one."""
    if row.against != "mode":
        return []
    return [each for each in row.comparison.findings if "faults" in each.name.split("/")]


def score(rows):
    """Count the pairs and the faults of one kind of step, and print each wrong answer that comes with no warning."""
    counts = collections.Counter()
    for row in rows:
        where = f"{row.case}, {row.mode} against {row.against} on {row.cell.axes['tensorflow']}"
        clean = clean_findings(row)
        assert clean, f"{where}: {row.comparison.reason}"

        alarms = [each for each in clean if each.verdict not in AGREEING]
        counts["pairs"] += 1
        counts["differing"] += any(each.verdict != "identical" for each in clean)
        counts["alarms"] += bool(alarms)
        if alarms:
            print(f"False alarm in {where}: {alarms[0]}")

        for finding in faulty_findings(row):
            number = int(finding.name.rpartition("/")[2])
            error = ERRORS[kind_of(row)][number]
            if not finding.scale:  # a tensor of zeros takes no relative fault
                continue

            counts["faults", number] += 1
            if finding.verdict == "diverges":
                continue
            counts["missed", number] += 1
            if finding.visible < error:
                counts["unstated"] += 1
                print(f"A fault of {error} hides outside the stated blind spot in {where}: {finding}")
    return counts


def over_fixed_tolerance(results, row, name, exact_name):
    figure = row.comparison.figures.get(name)
    return figure is not None and figure.over > 0


def further_from_float64(results, row, name, exact_name):
    """Apply the rule "the error against float64 is at most twice eager's"."""

    def values(mode, tensor):
        arm = results.find(row.case, row.cell.id, mode)
        return full_values(arm, arm.evidence.tensors[tensor].runs[0])

    exact = values("eager", f"float64/{exact_name}")
    own_error = np.linalg.norm(values(row.mode, name) - values("eager", name) + values("eager", exact_name) - exact)
    return own_error > 2 * np.linalg.norm(values("eager", exact_name) - exact)


def tensor_behind(results, row, finding):
    """Name the gradient of which a faulty tensor is a copy. In eager mode, the two have the same bits."""
    tensors = results.find(row.case, row.cell.id, "eager").evidence.tensors
    digest = tensors[finding.name].runs[0].digest
    return next(each.name for each in clean_findings(row) if tensors[each.name].runs[0].digest == digest)


def other_rules(results, rows):
    """Score two simpler rules on the plain gradients, between modes."""
    rows = [row for row in rows if kind_of(row) == "gradients" and row.against == "mode"]
    rules = {"fixed tolerance": over_fixed_tolerance, "twice eager's float64 error": further_from_float64}

    table = []
    for title, objects in rules.items():
        alarms = 0
        missed = collections.Counter()
        for row in rows:
            alarms += any(objects(results, row, each.name, each.name) for each in clean_findings(row))
            for each in faulty_findings(row):
                missed[each.name] += not objects(results, row, each.name, tensor_behind(results, row, each))
        table.append([title, f"{alarms} of {len(rows)}", *missed.values()])
    return tabulate(table, ["other rule", "false alarms", *(f"missed at {error}" for error in ERRORS["gradients"])])


def report(out):
    with open_results(out) as results:
        rows = [row for row in judge(results) if row.against != "repeat"]
        comparison = other_rules(results, rows)

    table = []
    total = collections.Counter()
    for kind, errors in ERRORS.items():
        counts = score([row for row in rows if kind_of(row) == kind])
        total += counts
        missed = [f"{error:g}: {counts['missed', i]} of {counts['faults', i]}" for i, error in enumerate(errors)]
        table.append([kind, counts["pairs"], counts["differing"], counts["alarms"], *missed, counts["unstated"]])

    print(tabulate(table, ["step", "clean", "differ", "alarms", "missed", "", "", "unstated"]))
    print(f"\n{total['alarms']} false alarms in {total['pairs']} clean pairs.\n\n{comparison}\n\n{harness.machine()}")
    misses_too_many = total["missed", 0] > (1 - LEAST_SHARE_CAUGHT) * total["faults", 0]
    return int(total["alarms"] > 0 or misses_too_many)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", type=int, default=252)
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--only", choices=KINDS)
    parser.add_argument("--keep", type=Path)
    options = parser.parse_args()

    seeds = range(options.first, options.first + options.models)
    if options.only:
        seeds = [seed for seed in seeds if kind_of_seed(seed) == options.only]

    with tempfile.TemporaryDirectory() as folder:
        out = (options.keep or Path(folder, "results")).absolute()
        if not out.exists():
            run(seeds, out)
        return report(out)


if __name__ == "__main__":
    sys.exit(main())
