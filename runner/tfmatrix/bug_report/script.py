"""reproduce.py, and the files that go beside it."""

import contextlib
import json
import math
import re
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import jinja2

from tfmatrix.bug_report import literals, script_parts, source, watching
from tfmatrix.bug_report.archive_contents import is_shareable
from tfmatrix.bug_report.literals import Value
from tfmatrix.bug_report.privacy import Privacy
from tfmatrix.bug_report.reported_row import Subject
from tfmatrix.report.model import Report, printable
from tfmatrix.report.sentences import counted
from tfmatrix.store.content import ContentStore
from tfmatrix.store.documents import Damaged, Summary

ARRAYS, FILES = "reproduce.npz", "files"
_CASE = "pass  # the case goes here"


@dataclass(frozen=True)
class Script:
    text: str
    case: str  # the case's own code
    beside: dict[str, bytes]
    holds: list[str]  # in words: the data that is in it or beside it
    lacks: list[str]
    recorded: list[str]  # the blobs of the full tensors that it quotes


def _literal(value: Any) -> str:
    """Whatever comes from the results goes into code through this, so it stays data."""
    if isinstance(value, float):
        return "np.inf" if math.isinf(value) else f"{value:.2g}"
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    return json.dumps(value) if isinstance(value, str) and value.isascii() else ascii(value)


def _prose(text: str) -> str:
    """For the script's docstring."""
    plain = printable(text).replace("\\", "/").replace('"', "'")
    return textwrap.fill(plain, 116, break_on_hyphens=False)


def _tidy(code: str) -> str:
    """Two blank lines around a definition and one elsewhere, whichever parts of the template were left out."""
    return re.sub(
        r"\n{4,}", "\n\n\n", re.sub(r"(?m)^(\S.*)\n{3,}(?!\n|def |if __name__|# ---- The check)", r"\1\n\n", code)
    )


def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent / "templates"),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    templates.filters.update(py=_literal, prose=_prose)
    return templates


def _frozen(subject: Subject, store: ContentStore) -> tuple[dict[str, Value], dict[str, Value]] | None:
    """The fixture's inputs and weights, if the results hold them."""
    with contextlib.suppress(Damaged):
        if fixture := subject.arm.fixture:
            names = [name for name in watching.weight_names(subject.arm) if name in fixture.variables]
            inputs = {name: literals.load(store, stored) for name, stored in fixture.inputs.items()}
            return inputs, {name: literals.load(store, fixture.variables[name]) for name in names}
    return None


def _files(subject: Subject, store: ContentStore, code: str) -> tuple[dict[str, bytes], list[str]]:
    """Those that the script needs beside it, and those among them that it cannot have."""
    case, found = subject.case, {}
    inlined = {case.options.get("inputs")} if case.kind == "model" else {case.entry}
    wanted = [place for place in case.files if place not in inlined]
    wanted += [case.entry] if wanted and case.kind != "model" and "__file__" in code else []
    for place in filter(is_shareable, wanted):
        with contextlib.suppress(Damaged):
            found[f"{FILES}/{place}"] = store.blob(case.files[place])
    return found, [place for place in wanted if f"{FILES}/{place}" not in found]


def _data(groups: dict[str, dict[str, Value]], privacy: Privacy) -> tuple[dict[str, dict[str, str]], dict[str, Value]]:
    """An expression for each array, and the arrays that go into a file."""
    values = [value for group in groups.values() for value in group.values()]
    texts = b" ".join(item for value in values if value.dtype == "string" for item in value.array.flat)
    all_inline = literals.is_small(values) and not privacy.found_in(texts)
    code: dict[str, dict[str, str]] = {}
    stored: dict[str, Value] = {}
    for kind, group in groups.items():
        few = kind == "recorded" and literals.is_small(list(group.values()))
        code[kind] = {}
        for number, (name, value) in enumerate(group.items()):
            key = f"{kind}_{number}"
            stored |= {} if all_inline or few else {key: value}
            code[kind][name] = literals.from_file(value, key) if key in stored else literals.inline(value)
    return code, stored


def _plain_record(summary: Summary) -> str:
    if summary.dtype == "string":
        return f"np.array({_literal(summary.digest)})"
    return "np.array(None)" if summary.dtype == "none" else 'np.array("absent")'


def write(report: Report, subject: Subject, privacy: Privacy, about: list[str]) -> Script:
    """`about` are the paragraphs of its docstring."""
    templates, store, record = _templates(), report.results.store, subject.case
    watches, frozen = watching.watches(subject), _frozen(subject, store)
    if record.kind == "model":
        gradients = not watches or any(watch.name.startswith("grads/") for watch in watches)
        code = templates.get_template("model.py.j2").render(case=record, gradients=gradients)
    else:
        code = store.blob(record.files[record.entry]).decode("utf-8-sig", "replace").replace("\r\n", "\n")
    beside, lacks = _files(subject, store, code)
    case = source.read("" if record.kind == "script" else code.replace("__file__", "CASE_FILE"), record.entry)
    recorded = {watch.name: watch.recorded for watch in watches if isinstance(watch.recorded, Value)}
    inputs, weights = frozen or ({}, {})
    data, stored = _data({"inputs": inputs, "weights": weights, "recorded": recorded}, privacy)
    data["recorded"] |= {w.name: _plain_record(w.recorded) for w in watches if isinstance(w.recorded, Summary)}
    filed = any(not key.startswith("recorded") for key in stored)
    absent = not frozen and subject.arm.fixture is not None
    text = templates.get_template("script.py.j2" if record.kind == "script" else "case.py.j2").render(
        **script_parts.of(report, subject, case, watches),
        about=about,
        record=record,
        case=case,
        code=code,
        mark=_CASE,
        data=data,
        stored=stored,
        frozen=bool(frozen),
        absent=absent,
        files=bool(beside),
        filed=filed,
        watches=watches,
        digested=[w.name for w in watches if isinstance(w.recorded, Summary) and w.recorded.dtype == "string"],
    )
    where = f"in {ARRAYS}" if filed else "inline"
    groups = {"inputs": inputs, "weights": weights}
    holds = [
        f"the fixture's {kind}, {counted(len(group), 'tensor')}, {where}" for kind, group in groups.items() if group
    ]
    quoted = {tensor.runs[0].digest for name, tensor in subject.other.evidence.tensors.items() if name in recorded}
    return Script(
        text=source.joined(_tidy(text), _CASE, case) if record.kind != "script" else text,
        case=code,
        beside=beside | ({ARRAYS: literals.as_npz(stored)} if stored else {}),
        holds=holds + ([f"the other cell's values of {', '.join(recorded)}"] if recorded else []),
        lacks=[f"the file {place}" for place in lacks] + (["the fixture's bytes"] if absent else []),
        recorded=sorted(subject.other.evidence.full_tensors() & quoted),
    )
