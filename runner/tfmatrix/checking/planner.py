"""Write the matrix of a check, and widen it by what a run of it shows."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from tfmatrix.checking import cell_tables, legacy_keras, memory, own_matrix, packages, sides, subject
from tfmatrix.checking.checked import Checked, Setting
from tfmatrix.checking.request import USUAL_RESULTS, Request
from tfmatrix.checking.sides import Side
from tfmatrix.environments import locks
from tfmatrix.environments.context import BuildContext
from tfmatrix.errors import NotRun, Problem, Unsupported
from tfmatrix.execution import passed_variables
from tfmatrix.judge import known
from tfmatrix.plan import modes, values
from tfmatrix.plan.axes import KERAS, LEGACY, PACKAGES, TENSORFLOW
from tfmatrix.plan.matrix import Matrix
from tfmatrix.plan.reading import explain_invalid
from tfmatrix.progress import Progress
from tfmatrix.report.model import Report
from tfmatrix.store import publish
from tfmatrix.store.cache import Cache
from tfmatrix.worker.shared.machine import this_platform

_OTHER_RESULTS = Path("tfmatrix-results")


class Planner:
    def __init__(self, request: Request, passed_names: Sequence[str], progress: Progress) -> None:
        """`passed_names` are those of the shell variables that the code gets."""
        self._subject = subject.read(request.file, request.args)
        self._modes = _modes_with(request.modes)
        given = _checked(values.Packages, request.packages, "--with")
        self._passed_names = list(passed_variables.read(passed_names))
        self.out = _results_folder(request.out)

        self._folder = Path.cwd()
        self._platform = request.platform or this_platform()
        self._context = BuildContext(self._folder, Cache(), progress, lock_folder=memory.lock_folder(self._folder))
        self._own = own_matrix.read(self._subject)

        finder = sides.SideFinder(self._subject.folders, self._own.hosts, self._platform, self._context)
        self._old, self._new = finder.both(request.old, request.new)
        self._legacy: Side | None = None
        self._why_no_legacy = ""
        self._has_chosen_legacy_keras = False
        self._notes = [self._subject.note_on_misplaced_flags(), self._own.note, *finder.notes]

        suppliers = finder.suppliers(self._old)
        self._imports = self._subject.imports(suppliers)
        self._needs = packages.Needs(frozenset(self._imports.third_party), given, suppliers)
        if legacy_keras.is_chosen_in_shell() or self._imports.chooses_legacy_keras:
            self._prefer_legacy_keras()
        self._drop_repeated_sides()
        self._take_latest_nightly()

    # ---- The matrix

    @property
    def _sides(self) -> list[Side]:
        return [side for side in (self._old, *self._new, self._legacy) if side]

    def _keys_of(self, side: Side) -> dict[str, Any]:
        folder = memory.place_for(self._folder)
        return side.values | packages.environment_keys(side, self._needs, self._platform, self._context, folder)

    def _table(self, chosen: list[Side]) -> dict[str, Any]:
        entry = self._subject.table() | self._own.options
        table = {"cases": [entry], "modes": self._modes, "closer": True, "cost": True, **self._own.keys}
        table["accept"] = _with_harmless_entry(cell_tables.as_list(table.get("accept", [])))
        _add_to(table, "files", self._subject.files_to_list(self._imports.own))
        _add_to(table, "pass_env", self._passed_names)

        table.update(cell_tables.tables(chosen, [self._keys_of(side) for side in chosen]))
        for side in chosen:
            if side.hosts:
                table.setdefault("hosts", {}).update(side.hosts)
        return table

    def matrix(self) -> Matrix:
        return memory.planned(self._table(self._sides), self._folder, self._platform)

    def _prefer_legacy_keras(self) -> bool:
        """Give legacy Keras to the sides that would have Keras 3, and tell whether there was any such side."""
        self._has_chosen_legacy_keras = True
        before = self._sides
        self._old = self._old.preferring_legacy_keras() if self._old else None
        self._new = [side.preferring_legacy_keras() for side in self._new]
        return self._sides != before

    def _drop_repeated_sides(self) -> None:
        """A new side that is just the old one has nothing to be compared with."""
        seen = [self._keys_of(self._old)] if self._old else []
        distinct = []
        for side in self._new:
            keys = self._keys_of(side)
            if keys not in seen:
                distinct.append(side)
                seen.append(keys)

        if self._old and not distinct:
            self._notes.append(f"The old and the new side are the same environment, with {self._old.version}")
            distinct.append(self._old)
            self._old = None
        self._new = distinct

    def _take_latest_nightly(self) -> None:
        """The lock of an earlier check would hold on to that day's build."""
        if not any(side.version == values.NIGHTLY for side in self._sides):
            return
        for cell in self.matrix().cells:
            if cell.environment.version == values.NIGHTLY:
                with contextlib.suppress(NotRun, Unsupported):  # the run takes the earlier lock, or says why it cannot
                    locks.obtain(cell.environment, self._context, upgrade=True)

    def announcement(self) -> str:
        new_names = " and ".join(side.description for side in self._new)
        if self._old is None:
            return f"Checking {self._subject.path} on TensorFlow {new_names}."
        return f"Checking {self._subject.path} from TensorFlow {self._old.description} to {new_names}."

    # ---- After a run

    def judge(self, report: Report) -> Checked:
        cell_names = cell_tables.names(self._sides)
        origins = {name: side.origin for name, side in zip(cell_names, self._sides, strict=True)}
        old_name = cell_names.pop(0) if self._old else None
        legacy_name = cell_names.pop() if self._legacy else None

        setting = Setting(
            file=self._subject.entry.place,
            out=self.out,
            old=old_name,
            new=cell_names,
            further_modes=[mode for mode in self._modes if mode not in modes.DEFAULT_MODES],
            legacy=legacy_name,
            why_no_legacy=self._why_no_legacy,
            origins=origins,
            third_party=self._needs.modules,
            distributions=frozenset(self._needs.names()),
            notes=[note for note in self._notes if note],
        )
        return Checked(report, setting)

    def widen(self, checked: Checked) -> bool:
        """Add what this run shows to be worth trying, and tell whether there was any such thing."""
        lacking = checked.missing_modules
        to_add = {module for module in lacking if self._needs.can_supply(module)} - self._needs.modules
        if to_add:
            self._context.progress.say(f"Adding {', '.join(sorted(to_add))}, which it imports as it runs.")
            self._needs = dataclasses.replace(self._needs, modules=self._needs.modules | to_add)
            return True

        if self._legacy or self._why_no_legacy:
            return False
        if self._chose_legacy_keras_as_it_ran(checked) and self._prefer_legacy_keras():
            self._context.progress.say(f"It sets {legacy_keras.VARIABLE} as it runs, so it gets legacy Keras.")
            self._drop_repeated_sides()
            return True

        suspect = self._side_to_try_legacy_keras_on(checked)
        return suspect is not None and self._add_legacy_keras(suspect)

    def _chose_legacy_keras_as_it_ran(self, checked: Checked) -> bool:
        names = cell_tables.names(self._sides)
        return self._imports.may_choose_legacy_keras and any(map(checked.why_unsupported, names))

    def _side_to_try_legacy_keras_on(self, checked: Checked) -> Side | None:
        if self._old and self._old.has_keras_3:
            return None
        if not (self._imports.mentions_keras or checked.has_keras_model):
            return None

        for side, name in zip(self._new, checked.setting.new, strict=True):
            if side.has_keras_3 and checked.breaks_in(name):
                return side
        return None

    def _add_legacy_keras(self, suspect: Side) -> bool:
        legacy = suspect.with_legacy_keras()
        try:
            matrix = memory.planned(self._table([*self._sides, legacy]), self._folder, self._platform)
            locks.obtain(matrix.cells[-1].environment, self._context)
        except (Problem, NotRun, Unsupported) as reason:
            self._why_no_legacy = str(reason)
            return False

        self._context.progress.say(f"It does not work as before on {suspect.version}, so trying legacy Keras too.")
        self._legacy = legacy
        return True

    def remember(self) -> None:
        first = self._sides[0]
        any_release = {**first.values, TENSORFLOW.name: first.version, PACKAGES.name: self._needs.for_any_release()}
        if self._has_chosen_legacy_keras:  # though the first side may be too old to need it
            any_release.setdefault(KERAS.name, LEGACY)

        remembered = memory.Remembered(
            folder=str(self._folder),
            file=self._subject.entry.place,
            table=self._table(self._sides),
            versions=[side.version for side in (self._old, *self._new) if side],
            any_release=any_release,
        )
        memory.keep(remembered, self.out)


def _checked(kind: Any, words: Sequence[str], flag: str) -> list[str]:
    """Read a flag's values as the matrix file would."""
    try:
        return TypeAdapter(kind).validate_python(list(words))
    except ValidationError as error:
        _, _, reason = explain_invalid(error).partition(": ")
        raise Problem(f"{flag}: {reason}") from None


def _add_to(table: dict[str, Any], key: str, items: Sequence[str]) -> None:
    if items:
        table[key] = list(dict.fromkeys([*cell_tables.as_list(table.get(key, [])), *items]))


def _with_harmless_entry(entries: list[Any]) -> list[Any]:
    """A matrix that `init` wrote out has that entry already."""
    if known.harmless_entry() in entries:
        return entries
    return [*entries, known.harmless_entry()]


def _modes_with(further: Sequence[str]) -> list[str]:
    return list(dict.fromkeys(_checked(values.Modes, [*modes.DEFAULT_MODES, *further], "--mode")))


def _results_folder(given: Path | None) -> Path:
    """Many projects have a folder of their own that is called `results`."""
    out = given or USUAL_RESULTS
    try:
        publish.check_ours(out)
    except Problem:
        if given:
            raise
        out = _OTHER_RESULTS
        publish.check_ours(out)
    return out
