"""A check for a terminal, in Markdown and as JSON. Most of it is what `compare` prints, or else `report`."""

import dataclasses
import json
from typing import Any

from tfmatrix.checking import advice
from tfmatrix.checking.checked import Checked
from tfmatrix.judge.changes import Changes
from tfmatrix.report import accept_entries, as_json, formats, layout, markdown, table
from tfmatrix.report.formats import DEFAULT_WIDTH
from tfmatrix.report.model import Report
from tfmatrix.report.overview import as_markdown as overview_markdown
from tfmatrix.report.overview import terminal
from tfmatrix.report.phrases import both, distinct, sentence
from tfmatrix.report.upgrade import as_json as upgrade_json
from tfmatrix.report.upgrade import markdown as upgrade_markdown
from tfmatrix.report.upgrade import packages
from tfmatrix.report.upgrade import table as upgrade_table
from tfmatrix.report.upgrade.model import Upgrade

# Two releases differ in dozens of packages. A person is shown these, and those that the code imports.
_MAIN_PACKAGES = ("python", "tensorflow", "tensorflow-cpu", "tf-nightly", "keras", "tf-keras", "numpy")
_BLOCK_END = "\n\n"
_HOW_TO_ACCEPT = "If you can live with this, add the following to matrix.toml, which `tfmatrix init` writes for you:"


class _Upgrade(Upgrade):
    def __init__(self, checked: Checked, changes: Changes, all_packages: bool = False) -> None:
        super().__init__(changes, (str(checked.setting.old), both(checked.setting.new)))
        self._checked = checked
        self._all_packages = all_packages

    def notes(self) -> list[str]:
        return [*_own_notes(self._checked), *super().notes()]

    def packages(self) -> list[packages.Difference]:
        if self._all_packages:
            return super().packages()

        wanted = {*_MAIN_PACKAGES, *self._checked.setting.distributions}
        found = []
        for difference in super().packages():
            main = tuple(package for package in difference.packages if package.name in wanted)
            others = len(difference.packages) - len(main)
            if main and others:
                title = f"{difference.title} ({others} more with --format json)"
                found.append(dataclasses.replace(difference, title=title, packages=main))
            else:
                found.append(difference)
        return found


def _own_notes(checked: Checked) -> list[str]:
    setting = checked.setting
    notes = list(setting.notes)
    if setting.old and setting.origins.get(setting.old):
        notes.append(f"The old side has the versions of {setting.origins[setting.old]}")
    return [sentence(note) for note in notes]


def _new_side_alone(checked: Checked) -> Report:
    return Report(checked.results, checked.rows_within(*checked.setting.new), str(checked.setting.out))


def summary(checked: Checked) -> str:
    if checked.changes:
        return _Upgrade(checked, checked.changes).summary()

    subject = f"On {both(checked.setting.new)}, {checked.setting.file}"
    rows = checked.rows_within(*checked.setting.new)
    if disagreeing := checked.disagreeing_modes:
        first_mode = disagreeing[0].other[1]
        return f"{subject} is not safe: {both(distinct(row.mode for row in disagreeing))} and {first_mode} disagree."

    if failing := [row for row in rows if row.fails]:
        finding = f"fails: {sentence(failing[0].comparison.reason or checked.report.detail(failing[0]))}"
    elif agreeing := [row for row in rows if row.against == "mode" and row.comparison.findings]:
        compared = distinct([agreeing[0].other[1], *(row.mode for row in agreeing)])
        finding = f"computes the same in {both(compared)} mode."
    else:
        finding = "runs, and no value was compared between its modes."
    return f"{subject} {finding} With no old side to compare with, an upgrade is undecided."


def _accept_entries(checked: Checked) -> str:
    """A missing package is to be added, and what works in no mode is to be mended. Neither is to be accepted."""
    if checked.missing_modules:
        return ""
    if checked.changes and all(row.change == "broke" for row in checked.changes.rows):
        return ""
    if checked.changes:
        return accept_entries.for_changes(checked.changes)
    return accept_entries.for_rows(checked.disagreeing_modes)


def as_text(checked: Checked, width: int = DEFAULT_WIDTH, colour: bool = False, verbose: bool = False) -> str:
    if checked.changes:
        whole = upgrade_table.render(_Upgrade(checked, checked.changes), width, colour, verbose)
        answer, _, evidence = whole.partition(_BLOCK_END)
    else:
        answer = layout.wrapped(summary(checked), width)
        notes = layout.entries([f"Note: {note}" for note in _own_notes(checked)], width)
        if verbose:
            rows = table.render(_new_side_alone(checked), width, colour)
        else:
            _, _, rows = terminal.render(_new_side_alone(checked), width, colour).partition(_BLOCK_END)
        evidence = layout.document([rows.rstrip(), notes])

    what_to_do = [layout.wrapped(text, width) for text in advice.sentences(checked)]
    commands = [layout.INDENT + line for line in layout.aligned(advice.next_commands(checked))]

    to_accept = []
    if entries := _accept_entries(checked):  # they are never wrapped, so that they can be pasted
        to_accept = [layout.wrapped(_HOW_TO_ACCEPT, width), entries.rstrip()]
    return layout.document([answer, *what_to_do, evidence.rstrip(), *to_accept, "\n".join(["Next:", *commands])])


def as_markdown(checked: Checked) -> str:
    if checked.changes:
        answer, _, evidence = upgrade_markdown.render(_Upgrade(checked, checked.changes)).partition(_BLOCK_END)
    else:
        answer = f"**{markdown.text(summary(checked))}**"
        notes = [markdown.text(note) for note in _own_notes(checked)]
        _title, _answer, rows = overview_markdown.render(_new_side_alone(checked)).split(_BLOCK_END, 2)
        evidence = layout.document([rows.rstrip(), *notes])

    what_to_do = [markdown.text(text) for text in advice.sentences(checked)]

    to_accept = []
    if entries := _accept_entries(checked):  # no line of theirs starts with the user's text, so none can end the block
        to_accept = [_HOW_TO_ACCEPT, f"```toml\n{entries}```"]
    return layout.document([answer, *what_to_do, evidence.rstrip(), *to_accept])


def as_data(checked: Checked) -> dict[str, Any]:
    """Give the keys of `compare --format json`, and those that only a check has."""
    if checked.changes:
        data = json.loads(upgrade_json.render(_Upgrade(checked, checked.changes, all_packages=True)))
    else:
        data = _data_without_old_side(checked)

    data["accept"] = _accept_entries(checked)
    data["advice"] = advice.sentences(checked)
    data["legacy_keras"] = advice.legacy_outcome(checked)
    data["missing"] = checked.missing_modules
    data["results"] = str(checked.setting.out)
    return data


def _data_without_old_side(checked: Checked) -> dict[str, Any]:
    report = _new_side_alone(checked)
    data = json.loads(as_json.render(report))
    for row in data["rows"]:
        row.update(old=None, new=row["cell"], change="unknown")

    notes = [*_own_notes(checked), *(f"{note.heading}: {note.text}" for note in report.notes())]
    return data | {
        "answer": checked.answer,
        "summary": summary(checked),
        "fails": checked.fails,
        "unpaired": [],
        "packages": [],
        "known": [],
        "notes": notes,
    }


def render(checked: Checked, format_name: str, verbose: bool = False) -> str:
    if format_name == "json":
        return json.dumps(as_data(checked), indent=1) + "\n"
    if format_name == "markdown":
        return as_markdown(checked)
    width, colour = formats.terminal()
    return as_text(checked, width, colour, verbose)
