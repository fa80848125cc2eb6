"""What the reports say of the known differences between Keras 2 and Keras 3."""

from collections.abc import Iterable
from typing import Any

from tfmatrix.judge import known
from tfmatrix.judge.comparison import Comparison
from tfmatrix.judge.known import KnownDifference
from tfmatrix.report.paragraph import Paragraph
from tfmatrix.report.phrases import both


def in_any(comparisons: Iterable[Comparison | None]) -> list[KnownDifference]:
    findings = []
    for comparison in comparisons:
        if comparison:
            findings += comparison.findings
    return known.among(findings)


def titles(differences: Iterable[KnownDifference]) -> str:
    return both([difference.title for difference in differences])


def attribution(comparison: Comparison) -> str:
    """Says how much of what fails in a comparison is a known difference. It is empty if none of it is."""
    differences = known.among(comparison.failing)
    if not differences:
        return ""

    explained = [finding for finding in comparison.failing if finding.known]
    if len(explained) == len(comparison.failing):
        return f"The cause is known: Keras 3 changed {titles(differences)}."
    return (
        f"Keras 3 changed {titles(differences)}, but that explains only {len(explained)} of these "
        f"{len(comparison.failing)}."
    )


def paragraph(difference: KnownDifference) -> Paragraph:
    return Paragraph(f"Keras 3 changed {difference.title}", f"{difference.meaning} {difference.advice}")


def note(difference: KnownDifference) -> str:
    told = paragraph(difference)
    return f"{told.heading}. {told.text}"


def names(comparison: Comparison | None) -> list[str]:
    return [difference.name for difference in in_any([comparison])]


def as_json(difference: KnownDifference) -> dict[str, Any]:
    return {
        "name": difference.name,
        "title": difference.title,
        "meaning": difference.meaning,
        "advice": difference.advice,
        "harmless": difference.is_harmless,
    }
