"""What a check found: one answer, and the comparisons behind it."""

import functools
from dataclasses import dataclass, field
from pathlib import Path

from tfmatrix.checking import missing
from tfmatrix.judge import selection
from tfmatrix.judge.changes import CANNOT_TELL, NOT_SAFE, Changes
from tfmatrix.judge.rows import Row
from tfmatrix.plan.cells import NAME
from tfmatrix.report.model import Report

_VERDICTS_OF_A_FAILED_ARM = ("error", "crash")


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What the results do not tell about a check. Sides are given by the names of their cells."""

    file: str
    out: Path
    old: str | None
    new: list[str]
    further_modes: list[str] = field(default_factory=list)  # those that --mode has asked for
    legacy: str | None = None  # a new side again, with legacy Keras
    why_no_legacy: str = ""  # why such a side could not be made, though it was wanted
    origins: dict[str, str] = field(default_factory=dict)  # by side: the environment or file that it was read from
    third_party: frozenset[str] = frozenset()  # the modules that the code imports, and that are not the user's
    distributions: frozenset[str] = frozenset()  # the packages that they come in, and those from --with
    notes: list[str] = field(default_factory=list)


class Checked:
    def __init__(self, report: Report, setting: Setting) -> None:
        self.report = report
        self.setting = setting
        self.results = report.results
        self.case = self.results.manifest.cases[0]

    @functools.cached_property
    def changes(self) -> Changes | None:
        """Compare the new sides with the old one, if there is one."""
        return self._changes_to(self.setting.new)

    @functools.cached_property
    def legacy_changes(self) -> Changes | None:
        if self.setting.legacy is None:
            return None
        return self._changes_to([self.setting.legacy])

    def _changes_to(self, names: list[str]) -> Changes | None:
        if self.setting.old is None:
            return None
        request = selection.Request(
            old=[f"{NAME}={self.setting.old}"],
            new=[f"{NAME}={name}" for name in names],
            needed_modes=self.setting.further_modes,
        )
        return selection.changes_for(self.results, self.results, request)

    def rows_within(self, *names: str) -> list[Row]:
        """List the rows of these sides that involve no other side."""
        return [row for row in self.report.rows if row.cell.name in names and row.against != "baseline"]

    @property
    def disagreeing_modes(self) -> list[Row]:
        return [row for row in self.rows_within(*self.setting.new) if _modes_disagree(row)]

    @property
    def answer(self) -> str:
        if self.changes:
            return self.changes.answer
        return NOT_SAFE if self.disagreeing_modes else CANNOT_TELL

    @property
    def fails(self) -> bool:
        if self.changes:
            return self.changes.fails
        rows = self.rows_within(*self.setting.new)
        lacks_a_mode = any(row.verdict == "unsupported" and row.mode in self.setting.further_modes for row in rows)
        return lacks_a_mode or any(row.fails for row in rows)

    def breaks_in(self, name: str) -> bool:
        """Tell whether this new side breaks or changes something that another Keras might leave as it was."""
        if self.changes is None:
            return any(row.fails and row.verdict in _VERDICTS_OF_A_FAILED_ARM for row in self.rows_within(name))

        for row in self.changes.rows:
            if row.fails and row.change != "unknown" and row.new.cell and row.new.cell.name == name:
                return True
        return False

    @functools.cached_property
    def missing_modules(self) -> list[str]:
        """List what could not be imported. Legacy Keras is only an experiment, so its side does not count."""
        cells = [cell.id for cell in self.results.manifest.cells if cell.name != self.setting.legacy]
        return missing.in_cells(self.results, cells)

    def why_unsupported(self, name: str) -> str:
        """Give the reason if a side supports none of the modes, as when the script wants another Keras."""
        manifest = self.results.manifest
        cell_ids = {cell.id for cell in manifest.cells if cell.name == name}
        evidence = [self.results.load(arm).evidence for arm in manifest.arms if arm.cell in cell_ids]
        if evidence and all(each.status == "unsupported" for each in evidence):
            return evidence[0].detail
        return ""

    @property
    def has_keras_model(self) -> bool:
        return any(self.results.fixture(arm.fixture).keras for arm in self.results.manifest.arms if arm.fixture)


def _modes_disagree(row: Row) -> bool:
    """Two modes that both raise do not disagree."""
    if row.against != "mode" or not row.fails:
        return False
    if row.verdict in _VERDICTS_OF_A_FAILED_ARM:
        return len(row.comparison.culprits) == 1
    return row.verdict == "diverges"
