"""The reported case: its code, the files that go beside the script, and what the case turned out to have."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from tfmatrix.bug_report.archive_contents import is_shareable
from tfmatrix.bug_report.reported_row import Subject
from tfmatrix.bug_report.script import case_source, filling
from tfmatrix.bug_report.script.case_source import CaseSource
from tfmatrix.bug_report.script.watching import Watch
from tfmatrix.errors import Problem
from tfmatrix.plan import kinds
from tfmatrix.plan.kinds import CaseKind
from tfmatrix.report.escaping import printable
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import CaseRecord, Damaged
from tfmatrix.worker.shared.messages import CaseFacts

FILES = "files"  # the folder beside the script
_LOADERS = (kinds.CASE.loader, kinds.MODEL.loader, kinds.SCRIPT.loader, kinds.CAPTURE.loader)
_GRADIENTS = "grads/"  # where the step of a saved model returns them


@dataclass(frozen=True)
class CaseCode:
    record: CaseRecord
    kind: CaseKind
    code: str
    source: CaseSource  # empty for a script, which is not joined with the parts
    facts: CaseFacts
    beside: dict[str, bytes]  # the files that the script needs, by their place in the report's folder
    lacking: list[str]  # the files that it needs and cannot have

    @property
    def is_case_file(self) -> bool:
        return self.kind.loader == kinds.CASE.loader

    @property
    def is_saved_model_folder(self) -> bool:
        return self.kind.loader == kinds.MODEL.loader and self.record.entry not in self.record.files


@dataclass(frozen=True, kw_only=True)
class GivenSavedModel:
    """What `parts/saved_model.py` is given."""

    entry: str
    is_keras_file: bool
    signature: str  # empty if the matrix names none
    needs_gradients: bool
    imports: list[str]  # the modules that hold the model's own classes
    allows_lambdas: bool

    @property
    def has_options(self) -> bool:
        return bool(self.imports) or self.allows_lambdas


def read(subject: Subject, store: ContentStore, watches: Sequence[Watch]) -> CaseCode:
    record = subject.case
    kind = _kind_of(record)
    if kind.is_source:
        code = store.blob(record.files[record.entry]).decode("utf-8-sig", "replace").replace("\r\n", "\n")
    elif subject.needs_worker:
        code = f"# The model is {FILES}/{printable(record.entry)}, beside reproduce.py.\n"
    else:
        code = _code_for_saved_model(record, watches)

    source = CaseSource()
    if subject.script_runs_step:
        source = case_source.read(code, record.entry)

    facts = subject.arm.evidence.facts
    if facts is None or not kind.is_source:  # the code for a saved model is the script's own, and not the worker's
        facts = _facts_from_literals(source)

    beside = {}
    lacking = []
    places = list(record.files) if subject.needs_worker else _places_beside(record, kind, code)
    for place in places:
        content = _shareable_content(store, record, place)
        if content is None:
            lacking.append(place)
        else:
            beside[f"{FILES}/{place}"] = content
    return CaseCode(record=record, kind=kind, code=code, source=source, facts=facts, beside=beside, lacking=lacking)


def _kind_of(record: CaseRecord) -> CaseKind:
    kind = kinds.KINDS.get(record.kind)
    if kind is None or kind.loader not in _LOADERS:
        raise Problem(f"a script cannot load a case of the kind {record.kind!r}; share the results themselves instead")
    return kind


def _code_for_saved_model(record: CaseRecord, watches: Sequence[Watch]) -> str:
    watches_gradients = any(watch.name.startswith(_GRADIENTS) for watch in watches)
    given = GivenSavedModel(
        entry=record.entry,
        is_keras_file=record.entry in record.files,
        signature=record.options.get("signature", ""),
        needs_gradients=watches_gradients or not watches,  # an error or a crash may come from them
        imports=record.options.get("imports", []),
        allows_lambdas=record.options.get("safe_mode") is False,
    )
    functions = [statement for statement in filling.statements("saved_model", given) if statement.is_function]
    return filling.laid_out(functions) + "\n"


def _facts_from_literals(source: CaseSource) -> CaseFacts:
    """Stand in for the facts where the evidence has none: in older results, and for a case that did not import.

    It sees only what the case's own file sets to a literal.
    """
    return CaseFacts(
        has_build="build" in source.names,
        wrap=bool(source.constants.get("WRAP", True)),
        reseed=bool(source.constants.get("RESEED")),
    )


def _places_beside(record: CaseRecord, kind: CaseKind, code: str) -> list[str]:
    """List the case's files, but for the one whose content is in the script."""
    if not kind.is_source:
        return [place for place in record.files if place != record.options.get("inputs")]

    places = [place for place in record.files if place != record.entry]
    if places and case_source.uses_own_path(code):  # it may find the others by way of itself
        places.append(record.entry)
    return places


def _shareable_content(store: ContentStore, record: CaseRecord, place: str) -> bytes | None:
    if is_shareable(place):
        with contextlib.suppress(Damaged):
            return store.blob(record.files[place])
    return None
