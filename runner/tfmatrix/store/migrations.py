"""Bring a stored document up to date, before it is checked.

A step changes the document's parsed JSON in place. It must leave a document that is already up to date as it is, and
leave anything malformed for the check to refuse.

This is the only module that may read the sentences that tfmatrix itself wrote. They are the only record of some facts
in the first release's evidence, and those files never change.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tfmatrix.plan import axes
from tfmatrix.worker.shared.messages import Cause

Body = dict[str, Any]
Step = Callable[[Body], None]
StepsByFormat = Mapping[int, Sequence[Step]]

_RANDOM_LAYERS_NOTE = "random layers were switched off: "
_SCRIPT_EXIT_DETAIL = "the script ended with exit status "
_NO_TENSORFLOW_WORDS = "TensorFlow did not start"

_ENDING = re.compile(
    r"died of (SIG\w+|a signal)|exited with status (\d+)|called exit\((.*)\) before|"
    r"the script ended with exit status (.*?)(?:; at |$)"
)
_ADVICE = "add its package to `packages`|a cell sees only what `files`|a step that is not traceable needs"
_OWN_PLACE = re.compile(rf"; at ([^;]+?:\d+): (.+?)(?:; (?:{_ADVICE}).*)?$")

# For each status, how the first release's worker began its `detail`. The controller's own reasons have no cause.
_CAUSES_BY_OPENING = {
    "crash": {
        "passed the time limit of ": Cause.TIMEOUT,
        "passed the memory limit of ": Cause.MEMORY,
        "died of ": Cause.SIGNAL,
        "exited with status ": Cause.EXIT,
        "called exit(": Cause.EXIT,
    },
    "unsupported": {
        "a step with WRAP = False makes its own graphs": Cause.UNSUPPORTED,
        "Keras 3 does not run in a TF1 session": Cause.UNSUPPORTED,
        "the case has no reference()": Cause.UNSUPPORTED,
        "the case loads its own weights": Cause.UNSUPPORTED,
        "the variable ": Cause.UNSUPPORTED,
    },
    "not-run": {
        "the cell's disk is full": Cause.DISK_FULL,
        "the cell could not start the arm: ": Cause.WORKER,
    },
}


def add_missing_axes(manifest: Body) -> None:
    """Give each cell the default of every axis that came after it was stored. Its id stays as it was."""
    for cell in manifest["cells"]:
        if isinstance(cell["axes"], dict):
            cell["axes"] = axes.with_defaults(cell["axes"])


def add_cause(evidence: Body) -> None:
    """Work out why an arm failed, where only a sentence says so."""
    if evidence["status"] == "ok" or "cause" in evidence:
        return

    cause = _cause_of(evidence)
    if cause is not None:
        evidence["cause"] = cause.value


def _cause_of(evidence: Body) -> Cause | None:
    status = evidence["status"]
    detail = str(evidence.get("detail", ""))

    if status == "error":
        return _cause_of_error(evidence, detail)
    if status == "not-run" and _NO_TENSORFLOW_WORDS in detail:
        return Cause.NO_TENSORFLOW

    for opening, cause in _CAUSES_BY_OPENING.get(status, {}).items():
        if detail.startswith(opening):
            return cause
    return None


def _cause_of_error(evidence: Body, detail: str) -> Cause:
    if evidence.get("exception") == "CaseError":
        if detail.startswith(_SCRIPT_EXIT_DETAIL):
            return Cause.SCRIPT_EXIT
        return Cause.CASE_RULE

    # AutoGraph and Keras wrap what passes through them in an exception of their own.
    if "CaseError: " in evidence.get("message", ""):
        return Cause.CASE_RULE
    return Cause.EXCEPTION


def add_ending_and_place(evidence: Body) -> None:
    """Take the signal, the exit status and the line that raised from the sentence that alone has them."""
    if evidence["status"] not in ("error", "crash") or "ending" in evidence or "place" in evidence:
        return

    detail = str(evidence.get("detail", ""))
    ending = _ENDING.match(detail)
    if ending:
        evidence["ending"] = "".join(filter(None, ending.groups()))

    place = _OWN_PLACE.search(detail)
    if place:
        evidence["place"], evidence["source_line"] = place.groups()


def add_random_layers(evidence: Body) -> None:
    """List the kinds of layer that were switched off, where only a note names them."""
    if "random_layers" in evidence:
        return

    kinds = []
    for note in evidence.get("notes", ()):
        if isinstance(note, str) and note.startswith(_RANDOM_LAYERS_NOTE):
            kinds += note.removeprefix(_RANDOM_LAYERS_NOTE).split(", ")
    if kinds:
        evidence["random_layers"] = kinds


# A step is listed under the newest format that needs it. An added key needs no new format, since older releases ignore
# it. When there is a format 2, the step that turns format 1 into it goes last under 1, and sets body["format"].
MANIFEST_STEPS: StepsByFormat = {1: (add_missing_axes,)}
EVIDENCE_STEPS: StepsByFormat = {1: (add_cause, add_ending_and_place, add_random_layers)}


def migrate(body: Body, steps_by_format: StepsByFormat) -> None:
    """Apply the steps of the document's own format, and then those of each later one."""
    stored_format = int(body["format"])
    for listed_format, steps in steps_by_format.items():
        if listed_format >= stored_format:
            for step in steps:
                step(body)
