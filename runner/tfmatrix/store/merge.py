"""Join parts of a matrix into the results that one run would have given."""

from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.plan.modes import REFERENCE
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Accept, Arm, CaseRecord, CellRecord, Evidence, Manifest
from tfmatrix.store.publish import files_of
from tfmatrix.store.results import Results

_NO_PART = Evidence(status="not-run", detail="no part holds this cell; run its shard and merge again")

CaseAndCell = tuple[str, str]


@dataclass(frozen=True)
class _Group:
    """The arms of one case in one cell. They stay together, since they are compared with each other."""

    arms: list[Arm]
    ran: int  # as `_count_ran` counts them
    looked: int = 0  # how many have a second look
    code: str = ""  # the digest of the case that they ran
    created: str = ""  # that of their part

    @property
    def worth(self) -> tuple[int, int]:
        return self.ran, self.looked

    def outranks(self, later: "_Group") -> bool:
        """Say whether it is to be kept in the place of the same case and cell from a later part."""
        both_ran = self.ran > 0 and later.ran > 0
        if both_ran and self.code != later.code:
            return self.created > later.created
        return self.worth > later.worth


def merge(parts: Sequence[Results], store: ContentStore) -> Manifest:
    """Put the parts' files in `store`, and return a manifest of them all.

    Where parts overlap and ran different code, the one that ran last wins. Otherwise it is the one in which more arms
    ran, then the one with more second looks, and then the later one in the list.
    """
    merged = _Merged()
    for part in parts:
        for path in dict.fromkeys(files_of(part.manifest, part.store, part.store.index_keys())):
            store.take(path)
        merged.add(part)

    absent = store.put(_NO_PART)
    for part in parts:
        merged.fill_gaps(part, absent)

    arms = merged.arms()
    explanations = []
    for part in parts:
        kept = {(arm.case, arm.cell) for arm in part.manifest.arms if arm in arms}
        for explanation in part.manifest.explanations:
            if explanation.case not in merged.with_other_code or (explanation.case, explanation.cell) in kept:
                explanations.append(explanation)

    return parts[0].manifest.model_copy(
        update={
            "created": max(part.manifest.created for part in parts),
            "matrix": "",
            "cells": list(merged.cells.values()),
            "cases": list(merged.cases.values()),
            "accept": _distinct_accepts(parts),
            "arms": arms,
            "merged_from_other_code": list(merged.with_other_code),
            "interrupted": False,
            "explanations": explanations,
        }
    )


class _Merged:
    """The best cells, cases and arms of the parts so far."""

    def __init__(self) -> None:
        self.cells: dict[str, CellRecord] = {}
        self.cases: dict[str, CaseRecord] = {}
        self.with_other_code: dict[str, None] = {}  # the cases that two parts ran in one cell, with different code
        self._groups: dict[CaseAndCell, _Group] = {}

    def add(self, part: Results) -> None:
        for cell in part.cells.values():
            self.cells.setdefault(cell.id, cell)
        for case in part.cases.values():
            self.cases.setdefault(case.name, case)

        for (case_name, cell_id), group in _groups_of(part).items():
            earlier = self._groups.get((case_name, cell_id))
            if earlier and earlier.ran > 0 and group.ran > 0 and earlier.code != group.code:
                self.with_other_code[case_name] = None
            if earlier and earlier.outranks(group):
                continue
            self._groups[case_name, cell_id] = group
            self._take_cell(part.cells[cell_id])
            self._take_case(part.cases[case_name])

    def _take_cell(self, cell: CellRecord) -> None:
        """Replace the record of a cell, unless that would lose the facts about its machine."""
        if cell.machine or not self.cells[cell.id].machine:
            self.cells[cell.id] = cell

    def _take_case(self, case: CaseRecord) -> None:
        """Replace the record of a case, but keep the modes that earlier parts had."""
        modes = dict.fromkeys([*self.cases[case.name].modes, *case.modes])
        self.cases[case.name] = case.model_copy(update={"modes": list(modes)})

    def fill_gaps(self, part: Results, evidence: str) -> None:
        """Give this evidence to the arms that `part` planned and no part holds."""
        for case in part.cases.values():
            for cell_id in part.cells:
                if (case.name, cell_id) not in self._groups:
                    arms = [Arm(case=case.name, cell=cell_id, mode=mode, evidence=evidence) for mode in case.modes]
                    self._groups[case.name, cell_id] = _Group(arms, ran=0)

    def arms(self) -> list[Arm]:
        arms = []
        for group in self._groups.values():
            arms += group.arms
        return arms


def _groups_of(part: Results) -> dict[CaseAndCell, _Group]:
    arms_by_key: dict[CaseAndCell, list[Arm]] = {}
    for arm in part.manifest.arms:
        arms_by_key.setdefault((arm.case, arm.cell), []).append(arm)

    groups = {}
    for (case, cell), arms in arms_by_key.items():
        code = part.cases[case].digest
        groups[case, cell] = _Group(arms, _count_ran(part, arms), _count_looks(part, arms), code, part.manifest.created)
    return groups


def _count_looks(part: Results, arms: list[Arm]) -> int:
    return sum(1 for arm in arms if arm.look and part.store.get(Evidence, arm.look).pinning)


def _count_ran(part: Results, arms: list[Arm]) -> int:
    """Count the modes that ran. Having a reference adds nothing, but one that did not run counts against them."""
    count = 0
    for arm in arms:
        has_run = part.has_run(arm)
        if arm.mode == REFERENCE and not has_run:
            count -= 1
        elif arm.mode != REFERENCE and has_run:
            count += 1
    return count


def _distinct_accepts(parts: Sequence[Results]) -> list[Accept]:
    accepts = []
    for part in parts:
        for accept in part.manifest.accept:
            if accept not in accepts:
                accepts.append(accept)
    return accepts
