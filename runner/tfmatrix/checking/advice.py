"""What to do about the answer of a check."""

import shlex

from tfmatrix.checking import legacy_keras, missing
from tfmatrix.checking.checked import Checked
from tfmatrix.checking.pins import likely_distribution
from tfmatrix.checking.request import USUAL_RESULTS
from tfmatrix.judge.changes import Changes
from tfmatrix.plan import modes
from tfmatrix.report.phrases import both, distinct, listed, sentence

# What came of trying legacy Keras.
WORKS = "works"
HELPS = "helps"
FAILS = "fails"
UNKNOWN = "unknown"

_LEGACY_PACKAGE = "tf-keras"
_SET_THE_VARIABLE = f"set {legacy_keras.VARIABLE}=1"
# Modules that came with older releases of TensorFlow, and that no package brings back.
_GONE_FOR_GOOD = ("tensorflow_estimator",)


def sentences(checked: Checked) -> list[str]:
    found = [_on_missing_modules(checked), _on_legacy_keras(checked)]
    if checked.setting.old is None and not checked.missing_modules:
        found.append("To decide an upgrade, name the version that you come from, as in --old 2.15.1.")
    return [text for text in found if text]


def _on_missing_modules(checked: Checked) -> str:
    lacking = [module for module in checked.missing_modules if module not in _GONE_FOR_GOOD]
    if not lacking:
        return ""

    # The run stopped at the first, and the user should not have to find the others one at a time.
    others = [name for name in missing.in_no_cell(checked.setting.third_party, checked.results) if name not in lacking]
    text = f"It needs {both(lacking)}, which is missing. Add it before the file, as in {_with_flags(lacking)}."
    if others:
        text += f" It also imports {both(others)}, and so may need {_with_flags(others)} too."
    return text


def _with_flags(modules: list[str]) -> str:
    return " ".join(f"--with {likely_distribution(module)}" for module in modules)


# ---- Legacy Keras


def legacy_outcome(checked: Checked) -> str | None:
    """Say what came of legacy Keras, or None if there was no cause to try it."""
    setting = checked.setting
    if setting.legacy is None:
        return UNKNOWN if setting.why_no_legacy else None

    if checked.why_unsupported(setting.legacy):
        return FAILS

    own_rows = checked.rows_within(setting.legacy)
    if any(row.verdict == "not-run" for row in own_rows):
        return UNKNOWN
    if checked.changes is None or checked.legacy_changes is None:
        return FAILS if any(row.fails for row in own_rows) else WORKS

    if not checked.legacy_changes.fails:
        return WORKS
    if all(row.change == "unknown" for row in checked.legacy_changes.rows if row.fails):
        return UNKNOWN
    if set(_failing_modes(checked.legacy_changes)) < set(_failing_modes(checked.changes)):
        return HELPS
    return FAILS


def _failing_modes(changes: Changes) -> list[str]:
    return distinct(row.mode for row in changes.rows if row.fails)


def _on_legacy_keras(checked: Checked) -> str:
    outcome = legacy_outcome(checked)
    if outcome is None:
        return ""
    if outcome == UNKNOWN:
        return sentence(f"Legacy Keras could not be judged: {_why_legacy_is_unknown(checked)}")
    if outcome == WORKS:
        return f"Legacy Keras works, and is a way out: {_how_to_get_legacy_keras(checked)}. {_what_works(checked)}"

    if reason := checked.why_unsupported(str(checked.setting.legacy)):
        return sentence(f"Legacy Keras is no way out yet: {reason}, and check again")
    if outcome == HELPS:
        return f"Legacy Keras helps only in part: {_what_still_fails(checked)}."
    return f"Legacy Keras is no way out: {_what_still_fails(checked)}."


def _why_legacy_is_unknown(checked: Checked) -> str:
    setting = checked.setting
    if setting.legacy is None:
        return setting.why_no_legacy
    reasons = [row.comparison.reason for row in checked.rows_within(setting.legacy) if row.verdict == "not-run"]
    return next(iter(reasons), "its results cannot be compared with the old side's")


def _how_to_get_legacy_keras(checked: Checked) -> str:
    cell = next(cell for cell in checked.results.manifest.cells if cell.name == checked.setting.legacy)
    for name, version in cell.packages.items():
        if name.startswith(_LEGACY_PACKAGE):
            return f"install {name}=={version} and {_SET_THE_VARIABLE}"
    return f"install {_LEGACY_PACKAGE} and {_SET_THE_VARIABLE}"


def _what_works(checked: Checked) -> str:
    changes = checked.legacy_changes
    if changes is None:
        return f"On {checked.setting.legacy}, nothing fails."
    if any(row.compared_values for row in changes.rows):
        return f"On {checked.setting.legacy}, nothing broke or changed."
    return f"On {checked.setting.legacy}, nothing broke, though no value was compared."


def _what_still_fails(checked: Checked) -> str:
    if checked.legacy_changes is None:
        return f"it fails on {checked.setting.legacy} too"

    failing = [row for row in checked.legacy_changes.rows if row.fails]
    verb = "breaks" if any(row.change == "broke" for row in failing) else "changes"
    places = distinct(row.new.arm.evidence.place for row in failing if row.new.arm and row.new.arm.evidence.place)
    if places:
        return f"it still {verb} there, at {listed(places)}"
    return f"it still {verb} there, in {both(_failing_modes(checked.legacy_changes))} mode"


# ---- The commands that come next


def next_commands(checked: Checked) -> list[tuple[str, str]]:
    """List the commands that are worth typing next, each with what it does."""
    out = checked.setting.out
    results = "" if out == USUAL_RESULTS else f" {shlex.quote(str(out))}"

    commands = []
    if checked.fails and not checked.missing_modules:
        if _has_failing_step(checked):
            commands.append((f"tfmatrix explain{results}", "find the cause"))
        if _spans_releases(checked):
            commands.append(("tfmatrix bisect", "find the release that brought it"))
        commands.append((f"tfmatrix bug-report{results} --out report", "write an issue"))
    commands.append((f"tfmatrix report{results}", "see every row"))
    commands.append(("tfmatrix init", "keep this check as matrix.toml"))
    return commands


def _has_failing_step(checked: Checked) -> bool:
    return any(row.fails and row.mode != modes.SCRIPT for row in checked.report.rows)


def _spans_releases(checked: Checked) -> bool:
    if checked.changes is None:
        return False
    return any(old and new and old.axes["tensorflow"] != new.axes["tensorflow"] for old, new in checked.changes.pairs)
