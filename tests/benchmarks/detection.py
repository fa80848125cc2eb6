"""How many faults the rule catches in each kind of step, and how many clean pairs it calls faulty.

Usage: detection.py [--batches N] [--keep FOLDER] [--vary]. Each seed makes one step of detection_case.py, which runs in
two modes in two cells. With `--keep`, each batch's results stay in that folder, and the next call only judges them
again. `--vary` also judges them with each of the rule's main constants made smaller and larger.
"""

import argparse
import collections
import sys
import tempfile
from pathlib import Path
from unittest import mock

import harness
import numpy as np
from support import BASELINE, OLD
from tabulate import tabulate
from tfmatrix.judge import allowances, clauses, parts
from tfmatrix.judge.elementwise import full_values
from tfmatrix.judge.rows import judge
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.store.results import open_results

# The relative sizes of the faults. An update that is off by 2 is as far off as its opposite.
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
CONSTANTS = (
    (clauses, "STAYS_TIMES_NOISE"),
    (clauses, "FLOOR"),
    (clauses, "TOO_LARGE_TIMES_RESPONSE"),
    (clauses, "FACTOR_TIMES_REST"),
    (parts, "ROUNDING_TIMES_EPS"),
    (allowances, "TRUNCATION_PER_PRODUCT"),
)
FACTORS = (0.25, 0.5, 2)
SEEDS_IN_BATCH = 42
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


def number_of(fault):
    return int(fault.name.rpartition("/")[2])


def size_in_tensor(row, fault, error):
    """Give a fault's size as a blind spot is given: as a share of the larger of the two sides."""
    if kind_of(row) == "16-bit":  # it was put in further up, and only part of it may reach the tensor
        return min(error, fault.difference)
    return error / (1 + error)


def score(rows, say=print):
    """Count the pairs and the faults of one kind of step, and `say` each wrong answer that comes with no warning."""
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
            say(f"False alarm in {where}: {alarms[0]}")

        for finding in faulty_findings(row):
            number = number_of(finding)
            error = ERRORS[kind_of(row)][number]
            if not finding.scale:  # a tensor of zeros takes no relative fault
                continue

            counts["faults", number] += 1
            if finding.verdict == "diverges":
                continue
            counts["missed", number] += 1
            if finding.visible < size_in_tensor(row, finding, error):
                counts["unstated"] += 1
                say(f"A fault of {error} hides outside the stated blind spot in {where}: {finding}")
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


OTHER_RULES = {"fixed tolerance": over_fixed_tolerance, "twice eager's float64 error": further_from_float64}


def score_other_rule(objects, results, rows):
    """Score a simpler rule on the plain gradients, between modes."""
    counts = collections.Counter()
    for row in rows:
        if kind_of(row) != "gradients" or row.against != "mode":
            continue

        counts["pairs"] += 1
        counts["alarms"] += any(objects(results, row, each.name, each.name) for each in clean_findings(row))
        for finding in faulty_findings(row):
            number = number_of(finding)
            counts["faults", number] += 1
            counts["missed", number] += not objects(results, row, finding.name, tensor_behind(results, row, finding))
    return counts


def pairs_of(results):
    return [row for row in judge(results) if row.against != "repeat"]


def score_batch(out, scores):
    with open_results(out) as results:
        rows = pairs_of(results)
        for kind in KINDS:
            scores[kind] += score([row for row in rows if kind_of(row) == kind])
        for title, objects in OTHER_RULES.items():
            scores[title] += score_other_rule(objects, results, rows)


def misses(counts, errors):
    return [f"{error:g}: {counts['missed', i]} of {counts['faults', i]}" for i, error in enumerate(errors)]


def report(scores):
    table = []
    total = collections.Counter()
    for kind, errors in ERRORS.items():
        counts = scores[kind]
        total += counts
        missed = misses(counts, errors)
        table.append([kind, counts["pairs"], counts["differing"], counts["alarms"], *missed, counts["unstated"]])
    print(tabulate(table, ["step", "clean", "differ", "alarms", "missed", "", "", "unstated"]))
    print(f"\n{total['alarms']} false alarms in {total['pairs']} clean pairs.\n")

    table = []
    for title in OTHER_RULES:
        counts = scores[title]
        table.append([title, counts["pairs"], counts["alarms"], *misses(counts, ERRORS["gradients"])])
    print(tabulate(table, ["other rule", "clean", "alarms", "missed", "", ""]))
    print(f"\n{harness.machine()}")

    misses_too_many = total["missed", 0] > (1 - LEAST_SHARE_CAUGHT) * total["faults", 0]
    return int(total["alarms"] > 0 or misses_too_many)


def alarms_and_misses(batches):
    counts = collections.Counter()
    for out in batches:
        with open_results(out) as results:
            counts += score(pairs_of(results), say=lambda text: None)
    missed = sum(counts["missed", number] for number in range(3))
    return f"{counts['alarms']} and {missed}"


def vary_constants(batches):
    print(f"\nFalse alarms and misses: {alarms_and_misses(batches)}. With one constant changed:\n")
    table = []
    for module, name in CONSTANTS:
        value = getattr(module, name)
        line = [name, value]
        for factor in FACTORS:
            with mock.patch.object(module, name, factor * value):
                line.append(alarms_and_misses(batches))
        table.append(line)
    print(tabulate(table, ["constant", "value", *(f"times {factor}" for factor in FACTORS)]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batches", type=int, default=6)
    parser.add_argument("--keep", type=Path)
    parser.add_argument("--vary", action="store_true")
    options = parser.parse_args()

    scores = collections.defaultdict(collections.Counter)
    batches = []
    with tempfile.TemporaryDirectory() as scratch:
        for batch in range(options.batches):
            first = batch * SEEDS_IN_BATCH
            out = Path(options.keep or scratch, f"from-seed-{first}").absolute()
            if not out.exists():
                run(range(first, first + SEEDS_IN_BATCH), out)
            score_batch(out, scores)
            batches.append(out)

        status = report(scores)
        if options.vary:
            vary_constants(batches)
    return status


if __name__ == "__main__":
    sys.exit(main())
