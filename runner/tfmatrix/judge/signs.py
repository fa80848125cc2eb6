"""Tell the free sign of a singular vector from a wrong sign, by the recordings in which the free ones were fixed."""

import dataclasses
from collections.abc import Sequence

from tfmatrix import digests
from tfmatrix.judge.verdicts import AGREEING, Finding, worst
from tfmatrix.store.results import LoadedArm, load_values

NOTE = (
    "some singular vectors or eigenvectors have the other sign, which is as right; what follows from them was "
    "compared with one sign for each"
)


def with_fixed_signs(arm: LoadedArm) -> LoadedArm | None:
    """Put that recording in the place of an arm's own, if it has one."""
    fixed = arm.evidence.fixed_signs
    if fixed is None:
        return None

    return dataclasses.replace(
        arm,
        id=digests.of_data(arm.id, "fixed signs"),
        evidence=fixed.model_copy(update={"start": arm.evidence.start}),
        values=load_values(arm.store, fixed, arm.id),
        look=None,
    )


def reconsidered(as_written: Sequence[Finding], fixed: Sequence[Finding]) -> list[Finding]:
    """Clear the tensors that diverge only through free signs."""
    diverging = {finding.name for finding in as_written if finding.verdict == "diverges"}
    agreeing = {finding.name: finding for finding in fixed if finding.verdict in AGREEING}

    # If a vector changes its sign and its partner does not, fixing the signs only moves the fault to the partner.
    has_moved_fault = any(finding.name not in agreeing.keys() | diverging for finding in fixed)
    if has_moved_fault:
        agreeing = {}

    findings = []
    for finding in as_written:
        if finding.name in diverging and finding.name in agreeing:
            cleared = agreeing[finding.name]
            finding = dataclasses.replace(cleared, verdict=worst([cleared.verdict, "round-off"]), has_fixed_signs=True)
        findings.append(finding)
    return findings
