"""What an experiment of `explain` is given, and what it gives back."""

import dataclasses
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

from tfmatrix.diagnose.context import ExperimentContext, Sides
from tfmatrix.diagnose.symptom import Symptom
from tfmatrix.judge.pairs import THEIRS
from tfmatrix.judge.rows import Row
from tfmatrix.report.model import Report

PARAGRAPH_BREAK = "\n\n"


@dataclass(frozen=True)
class Answer:
    """What an experiment showed: sentences for a person, and the same as data for the JSON."""

    text: str = ""
    data: dict[str, Any] = field(default_factory=dict)
    explains: bool = False  # whether it found a cause


def combined(answers: Iterable[Answer]) -> Answer:
    """Give each answer a paragraph. Where two have the same key the later wins, since its switch is the narrower."""
    texts = []
    data: dict[str, Any] = {}
    explains = False
    for answer in answers:
        if answer.text:
            texts.append(answer.text)
        data.update(answer.data)
        explains = explains or answer.explains
    return Answer(PARAGRAPH_BREAK.join(texts), data, explains)


@dataclass(frozen=True)
class Question:
    """A row whose cause is wanted, and all that an experiment needs to look for it."""

    context: ExperimentContext
    row: Row  # as the results have it
    sides: Sides
    report: Report  # of the row's case
    symptom: Symptom  # as it shows on this machine
    so_far: Answer = field(default_factory=Answer)  # what the earlier experiments of the same series showed

    @property
    def side_names(self) -> tuple[str, str]:
        return self.report.sides(self.row)

    @property
    def is_between_versions(self) -> bool:
        """Whether the two sides have other packages, and so may run other Python code."""
        ours, theirs = (setup.cell.environment for setup in self.sides.both)
        return dataclasses.replace(ours, platform=theirs.platform) != theirs

    @property
    def blames_theirs(self) -> bool:
        """Whether the side that the row is compared with is known to be the only wrong one."""
        wrong = self.symptom.outcome.culprits or self.row.wrong
        return wrong == (THEIRS,)

    @property
    def has_comparable_steps(self) -> bool:
        """Whether both sides run the step from a fixture, to its end, and the same way each time."""
        if not self.context.fixture or self.sides.against not in ("mode", "baseline"):
            return False
        if self.symptom.outcome.unlike_draws:  # all that follows such a layer differs, whatever else is wrong
            return False
        return not self.symptom.has_stopped and self.symptom.verdict != "unstable"


@dataclass(frozen=True, kw_only=True)
class Experiment:
    applies: Callable[[Question], bool]
    run: Callable[[Question], Answer]
