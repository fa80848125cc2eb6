"""One case's share of a run, with nothing that names a person or a machine. A bug report is made from this alone."""

import contextlib
import json
from collections.abc import Iterator
from pathlib import Path

from tfmatrix.bug_report import privacy as hiding
from tfmatrix.bug_report.privacy import Privacy
from tfmatrix.judge.accepting import names
from tfmatrix.plan.axes import LOCAL
from tfmatrix.plan.matching import matches
from tfmatrix.store.content import INDEX, ContentStore
from tfmatrix.store.documents import Accept, CaseRecord, CellRecord, Damaged, Evidence, Figures, Manifest
from tfmatrix.store.results import Results

_TEXTS = {"detail", "message", "log", "notes"}


class _Borrowing(ContentStore):
    """Reads the blobs of another shelf, which may hold gigabytes, and never writes to it."""

    def __init__(self, root: Path, lender: ContentStore) -> None:
        super().__init__(root)
        self.lender = lender

    def blob_path(self, digest: str) -> Path:
        own = super().blob_path(digest)
        return own if own.exists() else self.lender.blob_path(digest)

    def put_blob(self, data: bytes, digest: str = "") -> str:
        return ContentStore(self.root).put_blob(data, digest)


def _aliases(manifest: Manifest) -> dict[str, str]:
    hosts = dict.fromkeys(cell.axes["host"] for cell in manifest.cells if cell.axes["host"] != LOCAL)
    return {host: f"host-{number}" for number, host in enumerate(hosts, 1)}


def _texts(results: Results, case: CaseRecord) -> Iterator[str]:
    yield results.manifest.model_dump_json(include={"matrix", "cells", "accept", "explanations"})
    for digest in {arm.evidence for arm in results.manifest.arms if arm.case == case.name}:
        evidence = results.store.get(Evidence, digest)
        yield from (evidence.detail, evidence.message, evidence.log)
    if case.kind != "model":
        yield results.store.blob(case.files[case.entry]).decode(errors="replace")


def privacy_for(results: Results, case: CaseRecord) -> Privacy:
    variables = (item for cell in results.manifest.cells for item in cell.axes["env"].items())
    secrets = {str(value): hiding.REMOVED for name, value in variables if hiding.is_secret(name) and str(value)[5:]}
    found = hiding.names_in(_texts(results, case))
    return Privacy.hiding(hiding.own_names() | found | secrets | _aliases(results.manifest))


def _rewritten(store: ContentStore, digest: str, privacy: Privacy, is_code: bool) -> str:
    with contextlib.suppress(Damaged, UnicodeDecodeError):  # what is missing stays missing
        text = store.blob(digest).decode()
        return store.put_blob((privacy.code(text) if is_code else privacy.paths(text)).encode())
    return digest


def _cell(cell: CellRecord, store: ContentStore, privacy: Privacy, aliases: dict[str, str]) -> CellRecord:
    host = cell.axes["host"]
    variables = {n: hiding.REMOVED if hiding.is_secret(n) else privacy.data(v) for n, v in cell.axes["env"].items()}
    files = {axis: json.loads(privacy.paths(json.dumps(cell.axes[axis]))) for axis in ("tensorflow", "packages")}
    # People name a remote cell after its machine.
    telling = host != LOCAL or any(name in cell.name.lower() for name in privacy.names)
    return cell.model_copy(
        update={
            "axes": {**cell.axes, **files, "host": aliases.get(host, host), "env": variables},
            "name": "" if telling else privacy.paths(cell.name),
            "lock": cell.lock and _rewritten(store, cell.lock, privacy, is_code=False),
            "runtime": {},
            "warnings": privacy.data(cell.warnings),
        }
    )


def _evidence(evidence: Evidence, privacy: Privacy) -> Evidence:
    if evidence.status == "not-run":  # the reason quotes addresses, accounts and proxies
        return Evidence(status="not-run", detail="it did not run; the reason is left out of a bug report")
    return evidence.model_copy(update=privacy.data(evidence.model_dump(include=_TEXTS)))


def _accepts(results: Results, case: str, privacy: Privacy) -> Iterator[Accept]:
    """An entry that picks cells by what is hidden picks them by their ids instead."""
    for accept in (accept for accept in results.manifest.accept if names(accept, case)):
        picks = [accept.axes]
        if accept.axes.keys() & {"host", "name", "env", "packages"}:
            picks = [{"id": cell.id} for cell in results.manifest.cells if matches(accept.axes, cell.selectable)]
        yield from (accept.model_copy(update={"axes": axes, "reason": privacy.text(accept.reason)}) for axes in picks)


def extract(results: Results, case: CaseRecord, privacy: Privacy, scratch: Path) -> Results:
    store, manifest = _Borrowing(scratch, results.store), results.manifest
    for key in (path.name for path in (results.store.root / INDEX).glob("*")):
        if figures := results.store.look_up(Figures, key):
            store.file_under(key, store.put(figures[1]))
    arms = [arm for arm in manifest.arms if arm.case == case.name]
    evidence = {d: store.put(_evidence(results.store.get(Evidence, d), privacy)) for d in {a.evidence for a in arms}}
    fixtures = {d: store.put(results.fixture(d)) for d in {arm.fixture for arm in arms} if d}
    cells = [_cell(cell, store, privacy, _aliases(manifest)) for cell in manifest.cells]
    renamed = {
        old.name: new.axes["host"] for old, new in zip(manifest.cells, cells, strict=True) if old.name != new.name
    }
    prose = Privacy.hiding(renamed | privacy.names)
    files = {p: _rewritten(store, d, privacy, is_code=True) if p.endswith(".py") else d for p, d in case.files.items()}
    changed = {
        "matrix": "",
        "cells": cells,
        "cases": [CaseRecord(**{**case.model_dump(), "files": files})],
        "accept": list(_accepts(results, case.name, prose)),
        "arms": [
            arm.model_copy(update={"evidence": evidence[arm.evidence], "fixture": fixtures.get(arm.fixture or "")})
            for arm in arms
        ],
        "explanations": [
            found.model_copy(update=prose.data(found.model_dump(include={"summary", "findings"})))
            for found in manifest.explanations
            if found.case == case.name
        ],
    }
    # Through its encoding, so that no record keeps a cached property of the original.
    return Results(Manifest.decode(manifest.model_copy(update=changed).encode(), "the extract"), store)
