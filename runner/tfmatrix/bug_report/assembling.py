"""The steps from a run's results to a bug report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfmatrix import disk
from tfmatrix.bug_report import account, archive_contents, extract, folder, issue, minimal, reported_row
from tfmatrix.bug_report.archive_contents import Packing
from tfmatrix.bug_report.privacy import Privacy
from tfmatrix.bug_report.reported_row import Subject
from tfmatrix.bug_report.script import writing
from tfmatrix.bug_report.script.writing import Script
from tfmatrix.judge.rows import figures_of, judge
from tfmatrix.judge.selection import pick_cells, refuse_unknown
from tfmatrix.report.model import Report
from tfmatrix.store.documents import CaseRecord
from tfmatrix.store.figures import keep_figures
from tfmatrix.store.results import Results

_GITHUB_BYTES = 25_000_000


@dataclass(frozen=True, kw_only=True)
class Bundle:
    files: dict[str, bytes]
    archive: Path | None
    paragraphs: list[str]
    written: list[str]
    lists: dict[str, list[str]]  # what the user should read before sharing it, by heading


def assemble(
    whole: Results, name: str, mode: str | None, cells: Sequence[str], scratch: Path, minimal_only: bool = False
) -> Bundle:
    """Make the bug report for the case `name`. `mode` and `cells` narrow the rows that it may be about."""
    refuse_unknown([name], dict.fromkeys(arm.case for arm in whole.manifest.arms), "--case")
    case = whole.cases[name]
    if mode:
        refuse_unknown([mode], case.modes, "--mode")
    picked = {cell.id for cell in pick_cells(whole, whole.manifest.cells, cells, "--cell")}

    privacy = extract.privacy_for(whole, case)
    results = extract.extract(whole, case, privacy, scratch / "extract")
    report = Report(results, judge(results))
    keep_figures(results.store, figures_of(report.rows))

    rows = [row for row in report.rows if row.cell.id in picked and mode in (None, row.mode)]
    subject = reported_row.choose(results, rows)
    if minimal_only:
        return _minimal_only(report, subject)
    return _with_the_users_work(report, subject, privacy, scratch)


def _minimal_only(report: Report, subject: Subject) -> Bundle:
    short = minimal.without_users_data(report.results, subject)
    files = {
        folder.ISSUE: issue.render_minimal_only(report, subject, short).encode(),
        folder.MINIMAL: short.minimal.script.encode(),
    }
    paragraphs = [minimal.title(short, subject), "The report holds none of your code, data or names."]
    written = [_file_words(name, len(data)) for name, data in files.items()]
    return Bundle(files=files, archive=None, paragraphs=paragraphs, written=written, lists={})


def _with_the_users_work(report: Report, subject: Subject, privacy: Privacy, scratch: Path) -> Bundle:
    results = report.results
    short = minimal.find(results, subject)
    paragraphs = account.paragraphs(report, subject)
    script = writing.write(results, subject, privacy, about=paragraphs)
    packing = archive_contents.plan(report, subject, privacy, script.recorded)

    files = {folder.ISSUE: issue.render(report, subject, script, short, packing.left_out).encode()}
    if short:
        files[folder.MINIMAL] = short.minimal.script.encode()
    reproducer = {folder.SCRIPT: script.text.encode(), **script.beside}
    files.update(reproducer)
    lists = _lists(subject.case, script, packing, files, privacy)
    if script.beside:
        files[folder.SCRIPT_ZIP] = folder.zipped(reproducer)
    to_attach = [folder.SCRIPT_ZIP if script.beside else folder.SCRIPT, folder.ZIP]

    archive = scratch / folder.ZIP
    archive_contents.write(archive, report, packing, more=folder.receipt(files))

    written = [_file_words(name, len(data)) for name, data in files.items()]
    written.append(_file_words(folder.ZIP, archive.stat().st_size))
    return Bundle(
        files=files,
        archive=archive,
        paragraphs=paragraphs,
        written=written,
        lists={f"Paste the fields of {folder.ISSUE} into the form, and attach": to_attach, **lists},
    )


def _file_words(name: str, size: int) -> str:
    if size > _GITHUB_BYTES:
        return f"{name} ({disk.size_words(size)}, too large to attach on GitHub)"
    return f"{name} ({disk.size_words(size)})"


def _lists(
    case: CaseRecord, script: Script, packing: Packing, files: dict[str, bytes], privacy: Privacy
) -> dict[str, list[str]]:
    in_script = script.holds
    if reported_row.is_source(case):
        in_script = [f"the case's code, {case.entry}", *script.holds]
    telling = [name for name, data in files.items() if privacy.found_in(data)]

    return {
        f"{folder.SCRIPT} holds": in_script,
        f"{folder.SCRIPT} has to do without": script.lacks,
        f"{folder.ZIP} holds": packing.packed,
        f"Left out of {folder.ZIP}": packing.left_out,
        "These hold a home path or a name that could not be taken out, so look before you share them": telling,
    }
