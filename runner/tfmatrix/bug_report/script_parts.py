"""What a script has to do so that it runs the step as the arm did."""

import re
from pathlib import PurePosixPath
from typing import Any

from tfmatrix.bug_report import source, watching
from tfmatrix.bug_report.privacy import REMOVED
from tfmatrix.bug_report.reported_row import Subject
from tfmatrix.bug_report.watching import Watch
from tfmatrix.plan.cells import Settings
from tfmatrix.plan.versions import release
from tfmatrix.report.model import Report
from tfmatrix.store.documents import CaseRecord, CellRecord

_JUDGED_STEPS = 3


def _release(cell: CellRecord) -> tuple[int, ...]:
    return release(cell.in_effect.get("tensorflow") or cell.axes["tensorflow"])


def variables_of(cell: CellRecord) -> dict[str, str]:
    """The environment variables of a cell. Whether oneDNN is on by default depends on the CPU, so it is spelt out."""
    axes = cell.axes
    onednn = cell.in_effect.get("onednn", "default") if axes["onednn"] == "default" else axes["onednn"]
    own = {str(name): str(value) for name, value in axes["env"].items() if value != REMOVED}
    legacy = axes["keras"] == "legacy" and release(cell.in_effect.get("tensorflow") or axes["tensorflow"]) >= (2, 16)
    settings = Settings(onednn=onednn, isa=axes["isa"], env=own).variables()
    return {"CUDA_VISIBLE_DEVICES": "-1", **({"TF_USE_LEGACY_KERAS": "1"} if legacy else {}), **settings}


def _threads(subject: Subject, report: Report) -> dict[str, int]:
    """A default count is spelt out where it is what sets the two cells apart."""
    axes, theirs = subject.cell.axes, report.results.cells[subject.row.other[0]].axes
    counts = {
        kind: subject.cell.in_effect.get(axis) if axes[axis] == "default" != theirs[axis] else axes[axis]
        for kind, axis in (("intra", "threads"), ("inter", "inter_threads"))
    }
    return {kind: count for kind, count in counts.items() if isinstance(count, int)}


def _sides(report: Report, subject: Subject) -> tuple[str, str]:
    if subject.check == "baseline":
        return "here", f"[{report.results.labels[subject.row.other[0]]}]"
    names = {"repeat": ("first run", "second run"), "same": ("left", "right"), "reference": (subject.mode, "reference")}
    return names.get(subject.check, (subject.mode, subject.row.other[1]))


def _own_modules(case: CaseRecord) -> list[str]:
    """The top-level modules among its files. Their classes may hold variables, though they are no tf.Module."""
    paths = [PurePosixPath(place) for place in case.files if place.endswith(".py") and place != case.entry]
    inside = (path.relative_to(folder) for path in paths for folder in case.import_path if path.is_relative_to(folder))
    return sorted({path.parts[0].removesuffix(".py") for path in inside} - {"__init__"})


def of(report: Report, subject: Subject, case: source.Source, watches: list[Watch]) -> dict[str, Any]:
    """The values that the templates choose their parts by."""
    arm, row, check = subject.arm, subject.row, subject.check
    modes = [subject.mode, *([row.other[1]] if check == "mode" else [])]
    names = [part for watch in watches for part in watch.name.split(" = ")]
    weights, wrap = watching.weight_names(arm), bool(case.constants.get("WRAP", True))
    notes = (note.partition("random layers were switched off: ")[2] for note in arm.evidence.notes)
    random_layers = [kind for note in notes if note for kind in note.split(", ")]
    stateful = "build" in case.names or bool(weights or random_layers)
    steps = subject.case.options.get("steps") or (arm.evidence.drift.steps[-1] if arm.evidence.drift else 0)
    steps = int(steps) or ("STEPS" if "STEPS" in case.names else 1)
    untracked = any(re.fullmatch(r"untracked(_\d+)?", name) for name in weights)
    outputs = [name for side in (arm, subject.other) for name in side.evidence.tensors]
    is_saved_model = subject.case.kind == "model" and subject.case.entry not in subject.case.files
    return {
        "check": check,
        "release": _release(subject.cell),
        "axes": subject.cell.axes,
        "variables": variables_of(subject.cell),
        "threads": _threads(subject, report),
        "sides": _sides(report, subject),
        "evidence": arm.evidence,
        "modes": modes,
        "wrap": wrap,
        "stateful": stateful,
        "own_modules": _own_modules(subject.case),
        "weight_count": len(weights),
        "random_layers": random_layers,
        "separate": check == "mode" and (stateful or not wrap or bool({"session", "graph-no-grappler"} & set(modes))),
        "births": stateful and "session" not in modes and (not wrap or check == "repeat" or untracked),
        "untracked": untracked,
        "steps": min(steps, _JUDGED_STEPS) if watches and isinstance(steps, int) else steps,
        "reseed": bool(case.constants.get("RESEED")),
        "list_names": {} if is_saved_model else watching.list_names(arm, names),
        "watched_variables": {n: watching.variable_code(arm, n) for n in names if watching.is_variable(arm, n)},
        "loaded": [name for name in names if name.startswith("loaded/") and watching.is_variable(arm, name)],
        "composites": any(re.search(r"/(dense_shape|row_splits/0)(@\d)?$", name) for name in outputs),
        "complex": any(t.runs[0].dtype.startswith("complex") for n, t in arm.evidence.tensors.items() if n in names),
        "absences": any("absent" in finding.why for finding in row.comparison.failing if finding.name in names),
    }
