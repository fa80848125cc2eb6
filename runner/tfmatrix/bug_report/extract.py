"""One case's share of a run, with nothing that names a person or a machine. A bug report is made from this alone."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

from tfmatrix.bug_report.privacy import REMOVED, Privacy, is_setting, names_in, own_names
from tfmatrix.bug_report.reported_row import is_source
from tfmatrix.judge import accepting
from tfmatrix.plan import axes
from tfmatrix.plan.matching import matches
from tfmatrix.store.content import INDEX, ContentStore
from tfmatrix.store.documents import (
    Accept,
    Arm,
    CaseRecord,
    CellRecord,
    Damaged,
    Evidence,
    Explanation,
    Figures,
    Manifest,
)
from tfmatrix.store.results import Results

_TEXTS_OF_EVIDENCE = {"detail", "message", "ending", "place", "source_line", "log", "notes"}
_TEXTS_OF_EXPLANATION = {"summary", "findings"}
_AXES_WITH_PATHS = (axes.TENSORFLOW.name, axes.PACKAGES.name)  # a wheel or a file of requirements
_REWRITTEN_KEYS = {"name", axes.HOST.name, axes.ENV.name, axes.PACKAGES.name}
_SHORTEST_SECRET = 6  # a shorter value, such as "1" or "true", is an ordinary word in a log


class _BorrowingStore(ContentStore):
    """Reads the blobs of another store, which may hold gigabytes, and never writes to it."""

    def __init__(self, root: Path, lender: ContentStore) -> None:
        super().__init__(root)
        self.lender = lender

    def blob_path(self, digest: str) -> Path:
        own = super().blob_path(digest)
        if own.exists():
            return own
        return self.lender.blob_path(digest)

    def put_blob(self, data: bytes, digest: str = "") -> str:
        return ContentStore(self.root).put_blob(data, digest)


# ---- What to hide


def privacy_for(results: Results, case: CaseRecord) -> Privacy:
    manifest = results.manifest
    return Privacy.hiding(own_names() | names_in(_texts(results, case)) | _secrets(manifest) | _host_aliases(manifest))


def _texts(results: Results, case: CaseRecord) -> Iterator[str]:
    """Yield the texts that may give a name away."""
    yield results.manifest.model_dump_json(include={"matrix", "cells", "accept", "explanations"})
    for digest in _evidence_of([arm for arm in results.manifest.arms if arm.case == case.name]):
        evidence = results.store.get(Evidence, digest)
        yield from (evidence.detail, evidence.message, evidence.log)
    if is_source(case):
        yield results.store.blob(case.files[case.entry]).decode(errors="replace")


def _secrets(manifest: Manifest) -> dict[str, str]:
    found = {}
    for cell in manifest.cells:
        for name, value in cell.axes[axes.ENV.name].items():
            if not is_setting(name) and len(str(value)) >= _SHORTEST_SECRET:
                found[str(value)] = REMOVED
    return found


def _host_aliases(manifest: Manifest) -> dict[str, str]:
    aliases: dict[str, str] = {}
    for cell in manifest.cells:
        host = cell.axes[axes.HOST.name]
        if host != axes.LOCAL and host not in aliases:
            aliases[host] = f"host-{len(aliases) + 1}"
    return aliases


# ---- The extract


def extract(results: Results, case: CaseRecord, privacy: Privacy, scratch: Path) -> Results:
    manifest = results.manifest
    store = _BorrowingStore(scratch, lender=results.store)
    _copy_figures(results.store, store)

    aliases = _host_aliases(manifest)
    cells = [_cell(cell, store, privacy, aliases) for cell in manifest.cells]

    # A reason or an explanation may also call a cell by the name that it lost.
    lost_names = {}
    for old, new in zip(manifest.cells, cells, strict=True):
        if old.name != new.name:
            lost_names[old.name] = new.axes[axes.HOST.name]
    prose_privacy = Privacy.hiding(lost_names | privacy.names)

    explanations = [found for found in manifest.explanations if found.case == case.name]
    changes = {
        "matrix": "",
        "cells": cells,
        "cases": [_case(case, store, privacy)],
        "accept": list(_accepts(manifest, case.name, prose_privacy)),
        "arms": _arms(results, case.name, store, privacy),
        "explanations": [_explanation(found, prose_privacy) for found in explanations],
    }
    # It goes through its encoding, so that no record keeps a cached property of the original.
    encoded = manifest.model_copy(update=changes).encode()
    return Results(Manifest.decode(encoded, "the extract"), store)


def _copy_figures(source: ContentStore, target: ContentStore) -> None:
    for path in (source.root / INDEX).glob("*"):
        found = source.look_up(Figures, path.name)
        if found:
            _, figures = found
            target.file_under(path.name, target.put(figures))


def _rewritten(store: ContentStore, digest: str, rewrite: Callable[[str], str]) -> str:
    """Store a changed copy of a text, and give its digest. What is missing stays missing."""
    try:
        text = store.blob(digest).decode()
    except (Damaged, UnicodeDecodeError):
        return digest
    return store.put_blob(rewrite(text).encode())


def _cell(cell: CellRecord, store: ContentStore, privacy: Privacy, aliases: dict[str, str]) -> CellRecord:
    values = dict(cell.axes)
    for axis in _AXES_WITH_PATHS:
        values[axis] = json.loads(privacy.paths(json.dumps(values[axis])))

    host = values[axes.HOST.name]
    values[axes.HOST.name] = aliases.get(host, host)

    variables = {}
    for variable, value in values[axes.ENV.name].items():
        variables[variable] = privacy.data(value) if is_setting(variable) else REMOVED
    values[axes.ENV.name] = variables

    # People name a remote cell after its machine.
    name = privacy.paths(cell.name)
    if host != axes.LOCAL or any(hidden in cell.name.lower() for hidden in privacy.names):
        name = ""

    lock = None
    if cell.lock:
        lock = _rewritten(store, cell.lock, privacy.paths)

    mode_locks = {}
    for mode, record in cell.mode_locks.items():
        mode_locks[mode] = record.model_copy(update={"lock": _rewritten(store, record.lock, privacy.paths)})

    changed = {"axes": values, "name": name, "lock": lock, "mode_locks": mode_locks, "runtime": {}}
    return cell.model_copy(update={**changed, "warnings": privacy.data(cell.warnings)})


def _case(case: CaseRecord, store: ContentStore, privacy: Privacy) -> CaseRecord:
    files = dict(case.files)
    for place, digest in case.files.items():
        if place.endswith(".py"):
            files[place] = _rewritten(store, digest, privacy.code)
    return CaseRecord(**{**case.model_dump(), "files": files})


def _arms(results: Results, case: str, store: ContentStore, privacy: Privacy) -> list[Arm]:
    arms = [arm for arm in results.manifest.arms if arm.case == case]

    new_evidence = {}
    for digest in _evidence_of(arms):
        new_evidence[digest] = store.put(_evidence(results.store.get(Evidence, digest), privacy))

    new_fixtures: dict[str | None, str] = {}
    for digest in {arm.fixture for arm in arms if arm.fixture}:
        new_fixtures[digest] = store.put(results.fixture(digest))

    found = []
    for arm in arms:
        changes = {"evidence": new_evidence[arm.evidence], "fixture": new_fixtures.get(arm.fixture)}
        if arm.look:
            changes["look"] = new_evidence[arm.look]
        found.append(arm.model_copy(update=changes))
    return found


def _evidence_of(arms: list[Arm]) -> set[str]:
    return {digest for arm in arms for digest in arm.all_evidence()}


def _evidence(evidence: Evidence, privacy: Privacy) -> Evidence:
    if evidence.status == "not-run":  # the reason quotes addresses, accounts and proxies
        return Evidence(status="not-run", detail="it did not run; the reason is left out of a bug report")
    texts = evidence.model_dump(include=_TEXTS_OF_EVIDENCE)
    return evidence.model_copy(update=privacy.data(texts))


def _explanation(explanation: Explanation, privacy: Privacy) -> Explanation:
    texts = explanation.model_dump(include=_TEXTS_OF_EXPLANATION)
    return explanation.model_copy(update=privacy.data(texts))


def _accepts(manifest: Manifest, case: str, privacy: Privacy) -> Iterator[Accept]:
    """Yield the case's entries. One that picks cells by what is hidden picks them by their ids instead."""
    for accept in manifest.accept:
        if not accepting.is_about_case(accept, case):
            continue
        picks = [accept.axes]
        if accept.axes.keys() & _REWRITTEN_KEYS:
            picks = [{"id": cell.id} for cell in manifest.cells if matches(accept.axes, cell.selectable)]
        for pick in picks:
            yield accept.model_copy(update={"axes": pick, "reason": privacy.text(accept.reason)})
