"""All that the parts of a script are given. Each group is worked out by the module that defines it."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.bug_report.reported_row import Subject
from tfmatrix.bug_report.script import capture, given_case, given_cell, given_check, given_data, given_mode, given_model
from tfmatrix.bug_report.script.case_code import CaseCode
from tfmatrix.bug_report.script.given_data import Data
from tfmatrix.bug_report.script.watching import Watch
from tfmatrix.store.results import Results


@dataclass(frozen=True, kw_only=True)
class Given:
    capture: capture.GivenCapture
    case: given_case.GivenCase
    cell: given_cell.GivenCell
    check: given_check.GivenCheck
    data: given_data.GivenData
    mode: given_mode.GivenMode
    model: given_model.GivenModel

    @property
    def is_one_plain_call(self) -> bool:
        """Whether a run is one call of the step, with nothing to set before it or to read after it."""
        has_something_to_set = self.model.is_stateful or self.model.fixes_draws or self.case.reseeds
        return not (has_something_to_set or self.case.has_later_steps)


def work_out(results: Results, subject: Subject, case: CaseCode, watches: Sequence[Watch], data: Data) -> Given:
    modes = given_mode.modes_to_run(subject)
    model = given_model.work_out(subject, case, watches, modes)
    return Given(
        capture=capture.work_out(subject),
        case=given_case.work_out(subject, case, watches),
        cell=given_cell.work_out(subject.cell, results.cells[subject.other_cell], case.kind),
        check=given_check.work_out(results, subject, case, watches),
        data=given_data.work_out(subject, case, watches, data),
        mode=given_mode.work_out(
            modes, given_cell.release_of(subject.cell), wrap=case.facts.wrap, is_stateful=model.is_stateful
        ),
        model=model,
    )
