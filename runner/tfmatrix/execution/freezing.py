"""Get each case's fixture: from the cache, or frozen in the first cell where the case works."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field

from tfmatrix import digests, disk
from tfmatrix.errors import NotRun, NotStored, Unsupported
from tfmatrix.execution import reuse
from tfmatrix.execution.executor import Executor, worker_key
from tfmatrix.execution.limiter import in_parallel
from tfmatrix.plan.cases import SCRIPT
from tfmatrix.plan.cells import Cell
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import CaseRecord, Evidence, Fixture
from tfmatrix.worker.shared.scheme import SCHEME

_MOST_TRIES = 3  # for a case that builds, but whose step fails


@dataclass
class Fixtures:
    """By case name. A case that built nowhere has, for each cell, the digest of its evidence or why it did not run."""

    digests: dict[str, str] = field(default_factory=dict)
    failures: dict[tuple[str, str], str | NotRun] = field(default_factory=dict)
    # Where the step failed, a fixture lacks its lazily made variables and its nudge is a guess. It is the last resort.
    unmeasured: dict[str, list[Fixture]] = field(default_factory=dict)

    def why_not(self, store: ContentStore, case: str) -> str:
        """What went wrong in the first cell that was tried, if any was."""
        failure = next((failure for (name, _), failure in self.failures.items() if name == case), NotRun("no cell ran"))
        return str(failure) if isinstance(failure, NotRun) else store.get(Evidence, failure).detail


def _keys(executor: Executor, case: CaseRecord) -> list[str]:
    """The second is for a fixture whose freezing a limit cut short, so that other limits measure the case anew."""
    limits = [executor.matrix.config.timeout, executor.matrix.config.memory]
    return [digests.of_data("fixture", SCHEME, case.digest, under) for under in (None, limits)]


def _stored(executor: Executor, case: CaseRecord) -> str | None:
    return next(filter(None, (reuse.stored_fixture(executor.cache, key) for key in _keys(executor, case))), None)


def _store(executor: Executor, case: CaseRecord, fixture: Fixture, cut_short: bool = False) -> str:
    with disk.locked(executor.cache.root / "fixtures.lock"):  # of two runs at once, both take the first one's
        if stored := _stored(executor, case):
            return stored
        digest = executor.cache.put(fixture)
        executor.cache.file_under(_keys(executor, case)[cut_short], digest)
        return digest


def _freeze(executor: Executor, cell: Cell, found: Fixtures, case: CaseRecord) -> None:
    request = executor.request(cell, "freeze", case)
    key = executor.key(cell, request)
    if not executor.fresh and (failure := reuse.stored_evidence(executor.cache, key, executor.limits(cell))):
        found.failures[case.name, cell.id] = failure
        return
    answer = executor.perform(cell, request)
    if answer["status"] != "ok":
        found.failures[case.name, cell.id] = executor.remember(key, request, answer)
        return
    fixture = Fixture(**answer["fixture"], frozen_by=str(cell.environment), peak=answer["peak"])
    if answer.get("transient"):  # killed from outside, so its nudge is a guess: it serves this run alone
        found.digests[case.name] = executor.cache.put(fixture)
    elif "changed" in answer["fixture"] or answer["cut_short"]:
        found.digests[case.name] = _store(executor, case, fixture, answer["cut_short"])
    else:
        found.unmeasured.setdefault(case.name, []).append(fixture)


def _attempt(executor: Executor, cell: Cell, found: Fixtures, case: CaseRecord) -> None:
    try:
        _freeze(executor, cell, found, case)
    except NotRun as failure:
        found.failures[case.name, cell.id] = failure
    except OSError as error:
        found.failures[case.name, cell.id] = NotStored("fixture", error)


def freeze(executor: Executor, cases: Sequence[CaseRecord], cells: Sequence[Cell], given: dict[str, str]) -> Fixtures:
    """`cells` are tried in order. `given` has the fixtures that the user named."""
    found = Fixtures(dict(given))
    wanted = [case for case in cases if case.kind != SCRIPT and case.name not in given]
    found.digests |= {case.name: stored for case in wanted if (stored := _stored(executor, case))}
    for cell in cells:
        wanted = [case for case in wanted if case.name not in found.digests]
        missing = [case for case in wanted if len(found.unmeasured.get(case.name, ())) < _MOST_TRIES]
        if not missing:
            break
        try:
            slots = executor.slots(cell)
        except (NotRun, Unsupported):
            continue
        with executor.progress.doing(f"freezing {missing[0].name if len(missing) == 1 else f'{len(missing)} cases'}"):
            in_parallel(functools.partial(_attempt, executor, cell, found), missing, slots)
        if worker_key(cell) != worker_key(cells[0]):
            executor.release(cell)
    for case in wanted:
        if case.name not in found.digests and case.name in found.unmeasured:
            try:
                found.digests[case.name] = _store(executor, case, found.unmeasured[case.name][0])
            except OSError as error:
                found.failures |= {(case.name, cell.id): NotStored("fixture", error) for cell in cells}
    return found
