"""One distinct problem in ordinary words: what happens, where, how large it is, and what to do next."""

import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.judge import known
from tfmatrix.judge.pairs import THEIRS
from tfmatrix.judge.problems import DistinctProblem, Kind
from tfmatrix.judge.rows import Row
from tfmatrix.judge.verdicts import PartKind
from tfmatrix.plan import kinds, modes
from tfmatrix.plan.axes import TENSORFLOW
from tfmatrix.plan.cells import ID, NAME
from tfmatrix.report import row_words, sentences
from tfmatrix.report.escaping import one_line
from tfmatrix.report.hints import hint
from tfmatrix.report.phrases import both, counted, distinct, ratio, sentence
from tfmatrix.report.sentences import KEPT_STATE
from tfmatrix.store.results import Results
from tfmatrix.worker.shared.messages import Cause

USUAL_RESULTS = "results"

_MOST_CELLS_NAMED = 4
_LONGEST_WHOLE_REASON = 240
_END_OF_SENTENCE = re.compile(r"(?<=[\w)`'\]])\.\s+(?=[A-Z])")
_INNER_ERROR = "Exception encountered: "  # Keras puts this before the error that stopped it loading a layer
_VERBS_OF_STOP = {"error": "fails", "crash": "crashes", "not-run": "did not run"}
_CURE_FOR_UNSTABLE = "Look for unseeded randomness or state outside variables, or try `determinism = true`."


@dataclass(frozen=True, kw_only=True)
class Told:
    problem: DistinctProblem
    entry: str  # for the table, as in "wrong in graph mode"
    predicate: str  # to follow the case's name, as in "is wrong in graph mode"
    where: str  # as in "on 2.21.0"; it is empty if there is only one configuration
    text: str
    command: str  # the one to run next, if any would help

    @property
    def heading(self) -> str:
        return f"{self.problem.case} {self.predicate} {self.where}".strip()


def cells_in_words(results: Results, cell_ids: Sequence[str]) -> str:
    """Labels have commas of their own, so several stand in brackets."""
    labels = [results.labels[cell] for cell in cell_ids]
    if len(labels) > 1 and any("," in label for label in labels):
        labels = [f"[{label}]" for label in labels]
    if len(labels) > _MOST_CELLS_NAMED:
        labels[_MOST_CELLS_NAMED - 1 :] = [f"{len(labels) - _MOST_CELLS_NAMED + 1} more"]
    return both(labels)


class Teller:
    """Tells the problems of one case. `rows` are all of its rows, and `path` is where its results are."""

    def __init__(self, results: Results, rows: Sequence[Row], path: str) -> None:
        self._results = results
        self._path = path
        self._case = results.cases[rows[0].case]

        possible = [row for row in rows if row.verdict != "unsupported"]
        self._cell_ids = distinct(row.cell.id for row in possible)
        self._step_modes = distinct(row.mode for row in possible if row.mode != modes.SCRIPT)
        self._judged_cell_ids = distinct(row.cell.id for row in possible if row.verdict != "not-run")

    def tell(self, problem: DistinctProblem) -> Told:
        entry, predicate = self._what_happens(problem)
        parts = [self._evidence(problem), self._where_not(problem)]
        if not problem.fails:
            parts.append(sentence(f"Accepted: {sentences.reasons_of(problem.example.comparison.accepted_by)}"))

        return Told(
            problem=problem,
            entry=entry,
            predicate=predicate,
            where=self._where(problem),
            text=one_line(" ".join(parts)),
            command=self._next_command(problem),
        )

    # ---- What happens

    def _in_modes(self, problem: DistinctProblem) -> str:
        """It is empty if the problem shows in every mode."""
        of_the_step = [mode for mode in problem.modes if mode != modes.SCRIPT]
        if not of_the_step:
            return " on the way to its end" if self._step_modes else ""
        if of_the_step == [modes.REFERENCE]:
            return " in its reference()"
        if set(self._step_modes) <= set(of_the_step):
            return ""
        return f" in {both(of_the_step)} mode"

    def _what_happens(self, problem: DistinctProblem) -> tuple[str, str]:
        """Gives the table's entry, and the words that follow the case's name in a sentence."""
        row = problem.example
        in_modes = self._in_modes(problem)
        is_blamed = len(row.wrong) == 1

        if problem.kind is Kind.STOPS:
            words = self._how_it_stops(row.verdict, in_modes)
            return words, words
        if problem.kind is Kind.WRONG or is_blamed:
            return f"wrong{in_modes}", f"is wrong{in_modes}"
        if problem.kind is Kind.MODES_DISAGREE:
            first_mode = row_words.other_mode(row)
            those = both(problem.modes)
            return f"{those} and {first_mode} disagree", f"gives other numbers in {those} than in {first_mode} mode"
        if problem.kind is Kind.CHANGED:
            return f"changed{in_modes}", f"changes{in_modes}"
        if problem.kind is Kind.PAIR_DISAGREES:
            return f"outputs disagree{in_modes}", f"has outputs that should be the same but are not{in_modes}"
        if problem.kind is Kind.UNSTABLE:
            return f"varies between runs{in_modes}", f"gives other numbers each time that it runs{in_modes}"
        return "cannot be compared", "cannot be compared"

    def _how_it_stops(self, verdict: str, in_modes: str) -> str:
        is_saved_model = self._case.kind == kinds.MODEL.name
        if verdict == "error" and is_saved_model and not in_modes:
            return "does not load"
        return _VERBS_OF_STOP[verdict] + in_modes

    # ---- Where

    def _where(self, problem: DistinctProblem) -> str:
        cells = cells_in_words(self._results, problem.cell_ids)
        if problem.kind is Kind.CHANGED and len(problem.example.wrong) != 1:
            return f"from {self._results.labels[self._results.manifest.baseline]} to {cells}"
        if len(self._cell_ids) == 1:
            return ""
        if set(self._cell_ids) <= set(problem.cell_ids):
            return "in every configuration"
        return f"on {cells}"

    def _where_not(self, problem: DistinctProblem) -> str:
        spared = [cell for cell in self._judged_cell_ids if cell not in problem.cell_ids]
        if problem.kind in (Kind.CHANGED, Kind.INCOMPARABLE) and not problem.example.wrong:
            spared = [cell for cell in spared if cell != self._results.manifest.baseline]
        if not spared:
            return ""
        return f"It does not show on {cells_in_words(self._results, spared)}."

    # ---- How large it is, or why it stops

    def _evidence(self, problem: DistinctProblem) -> str:
        row = problem.example
        if problem.kind is Kind.STOPS:
            return sentence(self._reason(problem))
        if problem.kind is Kind.INCOMPARABLE:
            return sentence(f"That is because {row.comparison.reason}")
        if problem.kind is Kind.UNSTABLE:
            advice = KEPT_STATE if row.comparison.runtime_keeps_state else _CURE_FOR_UNSTABLE
            return f"{_size(row)} {advice}"

        parts = [_size(row)]
        if len(row.wrong) == 1 and row.against in ("mode", "baseline"):
            parts.append(f"The case's own reference agrees with {_right_side(row)}.")
        for difference in known.among(row.comparison.failing):
            parts.append(f"Keras 3 changed {difference.title}. {difference.advice}")
        if not row.comparison.failing[0].known:
            parts.append(hint(row.comparison))
        return " ".join(parts)

    def _reason(self, problem: DistinctProblem) -> str:
        row = problem.example
        reason = row.comparison.reason
        if row.verdict == "crash":
            return f"It {reason}"

        arm = self._results.find(row.case, *next(iter(problem.places)))
        evidence = arm.evidence if arm else None
        if evidence is None or evidence.cause != Cause.EXCEPTION.value or len(reason) <= _LONGEST_WHOLE_REASON:
            return reason

        short = f"{evidence.exception}: {sentence_that_matters(evidence.message)}"
        if evidence.place:
            return f"{short}; at {evidence.place}: {evidence.source_line}"
        return short

    # ---- What to do next

    def _next_command(self, problem: DistinctProblem) -> str:
        row = problem.example
        has_known_cause = bool(row.comparison.failing) and all(finding.known for finding in row.comparison.failing)
        if not problem.fails or problem.kind is Kind.INCOMPARABLE:
            return ""
        if row.verdict == "not-run":
            return "tfmatrix run"

        results = [] if self._path == USUAL_RESULTS else [self._path]
        if has_known_cause:  # there is nothing left to explain, and `compare` prints the entry that would accept it
            old = _selector(self._results, row.other[0])
            new = _selector(self._results, row.cell.id)
            return shlex.join(["tfmatrix", "compare", *results, "--old", old, "--new", new, "--case", row.case])

        words = ["tfmatrix", "explain", *results, "--case", row.case]
        if self._in_modes(problem) and row.mode in problem.modes:
            words += ["--mode", row.mode]
        return shlex.join(words)


def _selector(results: Results, cell_id: str) -> str:
    """Gives a word that picks one cell: its version or its name if that is enough, and otherwise its id."""
    cell = results.cells[cell_id]
    for key in (TENSORFLOW.name, NAME):
        value = cell.selectable[key]
        if value and sum(other.selectable[key] == value for other in results.cells.values()) == 1:
            return f"{key}={value}"
    return f"{ID}={cell.id}"


def _right_side(row: Row) -> str:
    if row.against == "baseline":
        return "the other configuration" if row.wrong == (THEIRS,) else "the baseline"
    return f"{row.mode if row.wrong == (THEIRS,) else row_words.other_mode(row)} mode"


def _size(row: Row) -> str:
    worst, *others = row.comparison.failing
    example = sentences.example_of(worst, row.comparison)

    if worst.difference is None:
        text = f"{worst.name} {worst.why}{example}."
    elif worst.part is PartKind.UPDATE:
        text = f"The update of {worst.name} differs by {ratio(worst.difference)}."
    else:
        text = f"The output {worst.name} differs by {ratio(worst.difference)}{example}."

    if others:
        text = f"{text.removesuffix('.')}, and {counted(len(others), 'other output')} too."
    return text


def sentence_that_matters(message: str) -> str:
    """Keras explains at length, and puts the error that it met inside its own."""
    _, _, innermost = message.rpartition(_INNER_ERROR)
    first, *_ = _END_OF_SENTENCE.split(innermost)
    if len(first) <= _LONGEST_WHOLE_REASON:
        return first.rstrip(".")
    return f"{first[:_LONGEST_WHOLE_REASON].rpartition(' ')[0]} …"
