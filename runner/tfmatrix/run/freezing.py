"""Get each case's fixture: from the cache, or frozen in the first cell where the case builds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tfmatrix import digests, disk
from tfmatrix.errors import NotRun, Unsupported
from tfmatrix.plan.cases import SCRIPT
from tfmatrix.plan.cells import Cell
from tfmatrix.run import reuse
from tfmatrix.run.gate import in_parallel
from tfmatrix.run.lab import Lab, worker_key
from tfmatrix.store.documents import CaseRecord, Evidence, Fixture
from tfmatrix.worker.scheme import SCHEME


@dataclass
class Fixtures:
    """By case name. A case that built nowhere has, for each cell, the evidence of why not."""

    digests: dict[str, str] = field(default_factory=dict)
    failures: dict[tuple[str, str], str] = field(default_factory=dict)


def _key(case: CaseRecord, limits: object = None) -> str:
    return digests.of_data("fixture", SCHEME, case.digest, limits)


def _limited_key(lab: Lab, case: CaseRecord) -> str:
    """For a fixture whose freezing a limit cut short, so that other limits measure the case anew."""
    return _key(case, [lab.matrix.config.timeout, lab.matrix.config.memory])


def _stored(lab: Lab, case: CaseRecord) -> str | None:
    return reuse.stored_fixture(lab.cache, _key(case)) or reuse.stored_fixture(lab.cache, _limited_key(lab, case))


def _freeze(lab: Lab, cell: Cell, case: CaseRecord, found: Fixtures) -> None:
    request = lab.request(cell, "freeze", case)
    key = lab.key(cell, request)
    failure = None if lab.fresh else reuse.stored_evidence(lab.cache, key, lab.limits(cell))
    if not failure:
        answer = lab.perform(cell, request)
        if answer["status"] == "ok":
            fixture = Fixture(**answer["fixture"], frozen_by=str(cell.environment), peak=answer["peak"])
            with disk.locked(lab.cache.root / "fixtures.lock"):  # of two runs at once, both take the first one's
                digest = _stored(lab, case) or lab.cache.put(fixture)
                lab.cache.file_under(_limited_key(lab, case) if answer.get("cut_short") else _key(case), digest)
            found.digests[case.name] = digest
            return
        failure = lab.remember(key, request, answer)
    found.failures[case.name, cell.id] = failure


def freeze(lab: Lab, cases: Sequence[CaseRecord], cells: Sequence[Cell], given: dict[str, str]) -> Fixtures:
    found = Fixtures(dict(given))
    wanted = [case for case in cases if case.kind != SCRIPT]
    for case in wanted:
        if case.name not in given and (stored := _stored(lab, case)):
            found.digests[case.name] = stored
    in_order = sorted(cells, key=lambda cell: cell != lab.matrix.baseline)
    for cell in in_order:
        missing = [case for case in wanted if case.name not in found.digests]
        if not missing:
            break

        def attempt(case: CaseRecord, cell: Cell = cell) -> None:
            try:
                _freeze(lab, cell, case, found)
            except (NotRun, OSError) as failure:
                found.failures[case.name, cell.id] = lab.cache.put(Evidence(status="not-run", detail=str(failure)))

        try:
            slots = lab.slots(cell)
        except (NotRun, Unsupported):
            continue
        with lab.progress.doing(f"freezing {missing[0].name if len(missing) == 1 else f'{len(missing)} cases'}"):
            in_parallel(attempt, missing, slots)
        if worker_key(cell) != worker_key(in_order[0]):
            lab.release(cell)
    return found
