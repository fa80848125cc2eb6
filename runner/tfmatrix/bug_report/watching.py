"""Which tensors a script looks at, how it finds them, and how far apart they must be to count."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tfmatrix.bug_report.literals import Value
from tfmatrix.bug_report.reported_row import Subject
from tfmatrix.errors import Problem
from tfmatrix.judge.elementwise import full_values
from tfmatrix.judge.rule import ABSOLUTE, RELATIVE, norms
from tfmatrix.judge.verdicts import FAILING, Finding
from tfmatrix.store.documents import Summary, is_whole
from tfmatrix.store.results import LoadedArm

_MOST_TENSORS = 4
_OPTIMIZER_SCALARS = ("iterations", "u_product")
_LOW_BITS = 1 << 24  # what the second view of a large integer holds


@dataclass(frozen=True)
class Watch:
    name: str
    limit: float  # on the L2 distance. With 0 any difference counts, and with infinity only one in kind.
    clipped: bool
    in_dtype: bool
    recorded: Value | Summary | None  # the other cell's: a Summary where it has no numbers


def _variable_names(arm: LoadedArm) -> list[str]:
    loaded = [name.removeprefix("loaded/") for name in arm.evidence.tensors if name.startswith("loaded/")]
    return loaded or list(arm.fixture.variables if arm.fixture else ())


def _optimizers(names: Sequence[str]) -> list[str]:
    """Their paths. All that lies under one is a count, or a slot that is named after another variable."""

    def is_slot(rest: str) -> bool:
        return rest in _OPTIMIZER_SCALARS or rest.rpartition("/")[0] in names

    paths = [name.removesuffix("iterations") for name in names if name.endswith("/iterations")]
    return [path for path in paths if all(is_slot(n.removeprefix(path)) for n in names if n.startswith(path))]


def weight_names(arm: LoadedArm) -> list[str]:
    """The variables but for the optimizers' own, in the order in which a walk through the model meets them."""
    names = _variable_names(arm)
    optimizers = tuple(_optimizers(names))
    return [name for name in names if not name.startswith(optimizers)]


def variable_code(arm: LoadedArm, tensor: str) -> str | None:
    """The script's expression for the variable behind `variables/…` or `loaded/…`."""
    name, weights, names = tensor.partition("/")[2], weight_names(arm), _variable_names(arm)
    if name in weights:
        return f"variables[{weights.index(name)}]"
    for number, path in enumerate(_optimizers(names)):
        if name.startswith(path) and name in names:
            slot = name.rpartition("/")[2]
            alike = [other for other in names if other.startswith(path) and other.endswith(f"/{slot}")]
            place = "" if slot in _OPTIMIZER_SCALARS else f"[{alike.index(name)}]"
            return f"OPTIMIZERS[{number}]._{slot}{place}" if slot.isidentifier() else None
    return None


def is_variable(arm: LoadedArm, tensor: str) -> bool:
    return tensor.startswith(("variables/", "loaded/")) and bool(_variable_names(arm))


def list_names(arm: LoadedArm, tensors: Sequence[str]) -> dict[tuple[str, int], str]:
    """A list of gradients is recorded under its variables' names: the name for each list and position in use."""
    weights, found = set(weight_names(arm)), {}
    for tensor in (name.partition("@")[0] for name in tensors if not is_variable(arm, name)):
        for cut in (index for index, letter in enumerate(tensor) if letter == "/"):
            parent = tensor[: cut + 1]
            items = [n.removeprefix(parent) for n in arm.evidence.tensors if n.startswith(parent) and "@" not in n]
            if tensor[cut + 1 :] in items and weights.issuperset(items):
                found[tensor[:cut], items.index(tensor[cut + 1 :])] = tensor[cut + 1 :]
                break
    return found


def _limit(finding: Finding, dtype: str) -> float:
    """Between the recorded fault and what round-off could do; or, with no fault, well above the round-off."""
    exact, unit = not dtype.startswith(("float", "bfloat", "complex")), finding.scale or 1
    if finding.verdict not in FAILING:
        tolerance = 0 if exact else ABSOLUTE * math.sqrt(finding.size) + RELATIVE * finding.scale
        return max(finding.visible * unit, 10 * finding.distance, tolerance)
    if finding.difference is None:
        return 0 if exact else math.inf
    if dtype in ("int8", "uint8"):  # a few values may be off by one
        return min(finding.distance / 2, math.sqrt(0.05 * finding.size))
    return min(finding.distance / 2, math.sqrt(finding.visible * unit * finding.distance))


def _recorded(name: str, ours: LoadedArm, theirs: LoadedArm) -> Value | Summary | None:
    """None if the results no longer hold the full tensor."""
    owner, tensor = theirs, theirs.evidence.tensors.get(name)
    runs = tensor.runs if tensor else ours.evidence.tensors[name].start
    if not tensor:  # a variable that the other arm left as it was
        owner = ours
    if not runs or runs[0].sketch is None:
        return runs[0] if runs else Summary(dtype="missing")
    run, flat = runs[0], full_values(owner, runs[0])
    if flat is None:
        return None
    if run.second and is_whole(run) and run.dtype in ("int64", "uint64"):  # float64 lost their low bits
        lows = map(int, owner.values[slice(*run.second)])
        exact = [
            low + (int(near) - low + _LOW_BITS // 2) // _LOW_BITS * _LOW_BITS
            for near, low in zip(flat, lows, strict=True)
        ]
        flat = np.array(exact, run.dtype)
    if run.dtype.startswith("complex"):
        flat = np.ascontiguousarray(flat, np.float64).view(np.complex128)
    known = run.dtype in np.sctypeDict and run.dtype != "bfloat16"
    return Value(flat.astype(run.dtype if known else np.float32).reshape(run.shape), run.dtype)


def _is_clipped(finding: Finding, name: str, arm: LoadedArm) -> bool:
    """The rule also judges huge floats clipped, and then its figures are those of that smaller view."""
    run = arm.evidence.tensors[name].runs[0] if name in arm.evidence.tensors else None
    if not (run and run.sketch and run.second) or "int" in run.dtype:
        return False
    return bool(0 < finding.scale < 0.999 * norms(np.nan_to_num(arm.values[slice(*run.sketch)], posinf=0, neginf=0)))


def _watch(finding: Finding, subject: Subject) -> Watch | None:
    arm, name = subject.arm, finding.name.partition(" = ")[0]
    if is_variable(arm, name) and not variable_code(arm, name):
        return None
    runs = [side.evidence.tensors[name].runs[0] for side in (arm, subject.other) if name in side.evidence.tensors]
    run = next((run for run in runs if run.sketch), runs[0] if runs else Summary(dtype="missing"))
    recorded = _recorded(name, arm, subject.other) if subject.check == "baseline" else None
    if subject.check == "baseline" and recorded is None:
        return None
    in_dtype = finding.verdict in FAILING and len({run.dtype for run in runs}) > 1 and subject.check != "reference"
    return Watch(finding.name, _limit(finding, run.dtype), _is_clipped(finding, name, arm), in_dtype, recorded)


def watches(subject: Subject) -> list[Watch]:
    if subject.check in ("error", "crash"):
        return []
    comparison = subject.row.comparison
    findings = [finding for finding in comparison.failing if finding.verdict == comparison.verdict]
    findings = findings or sorted(comparison.findings, key=lambda finding: -finding.distance)
    # What the step returns is the easiest to read, and an optimizer's slots are the hardest to find.
    codes = {f.name: is_variable(subject.arm, f.name) and variable_code(subject.arm, f.name) or "" for f in findings}
    findings = [f for f in findings if not codes[f.name].startswith("OPTIMIZERS")] or findings
    found: list[Watch] = []
    for finding in sorted(findings, key=lambda finding: bool(codes[finding.name])):
        if len(found) < _MOST_TENSORS and (watch := _watch(finding, subject)):
            found.append(watch)
    if not found:
        raise Problem(
            f"a script cannot check {findings[0].name}: these results lack its full values or its place in the model; "
            "use the run's own folder, or have the step return it"
        )
    return found
