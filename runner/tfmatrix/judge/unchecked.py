"""What the arms of a case leave unchecked, though no row fails for it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import AGREEING
from tfmatrix.plan.modes import REFERENCE
from tfmatrix.store.documents import Evidence, size_of
from tfmatrix.store.results import Results
from tfmatrix.worker.shared import names


@dataclass(frozen=True)
class OutputsWithoutNumbers:
    """The outputs that have no finite number in any arm."""

    none: list[str]
    not_finite: list[str]


def evidence_of(results: Results, case: str) -> Iterator[Evidence]:
    """Load the evidence of a case's arms one at a time, without its reference's."""
    for arm in results.arms.values():
        if arm.case == case and arm.mode != REFERENCE:
            yield results.load(arm).evidence


def outputs_without_numbers(arms: Iterable[Evidence]) -> OutputsWithoutNumbers:
    common = None
    for evidence in arms:
        if not evidence.tensors:
            continue

        here = _without_numbers(evidence)
        common = common or here
        common = OutputsWithoutNumbers(
            none=[name for name in common.none if name in here.none],
            not_finite=[name for name in common.not_finite if name in here.not_finite],
        )
        if not common.none and not common.not_finite:  # the other arms need not be loaded
            break
    return common or OutputsWithoutNumbers(none=[], not_finite=[])


def _without_numbers(evidence: Evidence) -> OutputsWithoutNumbers:
    found = OutputsWithoutNumbers(none=[], not_finite=[])
    for name, tensor in evidence.tensors.items():
        run = tensor.runs[0]
        if names.is_of_later_step(name):
            continue
        if run.dtype == "none":
            found.none.append(name)
        elif 0 < size_of(run) <= run.nonfinite:
            found.not_finite.append(name)
    return found


def compares_no_value(rows: Sequence[Row]) -> bool:
    """Say whether the rows of a case pass with no value compared."""
    verdicts = {row.verdict for row in rows} - {"unsupported"}
    return verdicts == {"ran"}


def only_repeats(rows: Sequence[Row]) -> bool:
    """Say whether the rows of a case pass with each arm compared with nothing but its own repeat."""
    judged = [row for row in rows if row.verdict not in ("unsupported", "ran")]
    return bool(judged) and all(row.against == "repeat" and row.verdict in AGREEING for row in judged)


def only_not_finite(rows: Sequence[Row]) -> bool:
    """Say whether rows agree, but in little else than NaNs and infinities."""
    agreeing = [row for row in rows if row.verdict in AGREEING and row.against != "repeat"]
    return bool(agreeing) and all(row.comparison.is_mostly_not_finite for row in agreeing)
