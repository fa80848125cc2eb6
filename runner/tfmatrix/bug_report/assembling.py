"""The steps from a run's results to a bug report."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from tfmatrix import disk
from tfmatrix.bug_report import account, archive_contents, extract, folder, issue, script
from tfmatrix.bug_report.reported_row import choose
from tfmatrix.judge.rows import figures_of, judge
from tfmatrix.judge.selection import pick_cells, refuse_unknown
from tfmatrix.report.model import Report
from tfmatrix.store.figures import keep_figures
from tfmatrix.store.results import Results

_GITHUB_BYTES = 25_000_000


@dataclass(frozen=True)
class Bundle:
    files: dict[str, bytes]
    archive: Path
    paragraphs: list[str]
    written: list[str]
    lists: dict[str, list[str]]  # what the user should read before sharing it, by heading


def assemble(whole: Results, name: str, mode: str | None, cells: Sequence[str], scratch: Path) -> Bundle:
    refuse_unknown([name], dict.fromkeys(arm.case for arm in whole.manifest.arms), "--case")
    refuse_unknown([mode] if mode else [], whole.cases[name].modes, "--mode")
    picked = {cell.id for cell in pick_cells(whole, whole.manifest.cells, cells, "--cell")}
    privacy = extract.privacy_for(whole, whole.cases[name])
    results = extract.extract(whole, whole.cases[name], privacy, scratch / "shelf")
    report = Report(results, judge(results))
    keep_figures(results.store, figures_of(report.rows))
    subject = choose(results, [row for row in report.rows if row.cell.id in picked and mode in (None, row.mode)])
    paragraphs = account.paragraphs(report, subject)
    reproducer = script.write(report, subject, privacy, paragraphs)
    plan = archive_contents.plan(report, subject, privacy, reproducer.recorded)
    files = {
        folder.ISSUE: issue.render(report, subject, reproducer, plan.left_out).encode(),
        folder.SCRIPT: reproducer.text.encode(),
        **reproducer.beside,
    }
    archive_contents.write(scratch / folder.ZIP, report, plan, folder.receipt(files))
    sizes = {name: len(data) for name, data in files.items()} | {folder.ZIP: (scratch / folder.ZIP).stat().st_size}
    written = [
        f"{name} ({disk.size_words(size)}{', too large to attach on GitHub' if size > _GITHUB_BYTES else ''})"
        for name, size in sizes.items()
    ]
    code = [] if subject.case.kind == "model" else [f"the case's code, {subject.case.entry}"]
    lists = {
        f"{folder.SCRIPT} holds": code + reproducer.holds,
        f"{folder.SCRIPT} has to do without": reproducer.lacks,
        f"{folder.ZIP} holds": plan.packed,
        f"Left out of {folder.ZIP}": plan.left_out,
        "These hold a home path or a name that could not be taken out, so look before you share them": [
            name for name, data in files.items() if privacy.found_in(data)
        ],
    }
    return Bundle(files, scratch / folder.ZIP, paragraphs, written, lists)
