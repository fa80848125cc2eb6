"""Turn the entries of `cases` into cases, each with the files that it takes into a cell."""

import dataclasses
import functools
import itertools
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfmatrix import shipped
from tfmatrix.errors import Problem
from tfmatrix.plan import case_files, kinds, modes, notebooks, surroundings
from tfmatrix.plan.case_files import SharedFiles
from tfmatrix.plan.kinds import CaseKind
from tfmatrix.plan.schema import CaseTable, Config
from tfmatrix.plan.surroundings import Surroundings

BUILT_IN = {path.stem.replace("_", "-"): path for path in sorted((shipped.PACKAGE / "cases").glob("[!_]*.py"))}

_INPUTS = "inputs"  # the one option that names a file
NOTES = "notes"  # no key of the matrix, but what each arm of the case is to say
START = "start"  # nor is this: the place of the folder in which a captured script starts


@dataclass(frozen=True)
class Case:
    name: str
    kind: str  # a key of `kinds.KINDS`
    entry: str  # its place among `files`
    files: dict[str, Path]  # by their place in the cell's working folder
    import_path: tuple[str, ...]
    modes: tuple[str, ...]
    limit: float | None = None
    options: dict[str, Any] = field(default_factory=dict)  # those of its kind's options that its entry sets
    source: str = ""  # what a cell gets in the place of the entry's own content, if that is a notebook
    surroundings: Surroundings | None = None  # of a captured script

    @functools.cached_property
    def is_saved_model(self) -> bool:
        is_folder = self.entry not in self.files
        return self.kind == kinds.MODEL.name and is_folder

    def why_no_mode(self, mode: str) -> str | None:
        runs_op_by_op = mode in modes.MODES and not modes.MODES[mode].is_traced
        if self.is_saved_model and runs_op_by_op:
            return "a SavedModel runs a graph even when it is called eagerly"
        return kinds.KINDS[self.kind].lacks_modes.get(mode)


def find_cases(config: Config, folder: Path) -> list[Case]:
    shared = case_files.find_shared(config.files, folder)

    cases: dict[str, Case] = {}
    with_own_entry: set[str] = set()  # the cases that an entry names by themselves, and gives options
    for table in config.cases:
        is_bare_name = table.model_fields_set == {kinds.CASE.name}
        is_own_entry = not is_bare_name and not case_files.is_glob(getattr(table, table.kind.name), folder)

        for case in _cases_of_entry(table, config, folder, shared):
            earlier = cases.get(case.name)
            if earlier and earlier.entry != case.entry:
                raise Problem(f"cases: {earlier.entry} and {case.entry} are both named {case.name}; rename one")
            if earlier and (is_bare_name or case == earlier):  # a file that a glob also finds keeps its own options
                continue
            if case.name in with_own_entry and is_own_entry:
                case = _under_another_name(case, table, cases)

            cases[case.name] = case
            if is_own_entry:
                with_own_entry.add(case.name)

    if config.cases and not cases:
        raise Problem("cases: the globs find no case; `__init__.py` is none")
    return list(cases.values())


def _under_another_name(case: Case, table: CaseTable, cases: dict[str, Case]) -> Case:
    """A file that is listed twice, as with two batches, is two cases: `net` and `net-2`."""
    if table.name:
        raise Problem(f"cases: two entries have the name {case.name}; give each a name of its own")
    names = (f"{case.name}-{number}" for number in itertools.count(2))
    return dataclasses.replace(case, name=next(name for name in names if name not in cases))


def _cases_of_entry(table: CaseTable, config: Config, folder: Path, shared: SharedFiles) -> list[Case]:
    kind = table.kind
    written = getattr(table, kind.name)
    if kind is kinds.CASE and written in BUILT_IN:
        return [_built_in_case(written, table, config)]

    options = _plain_options(table)
    input_files = {}
    if table.inputs:
        inputs = case_files.find(table.inputs, folder, key="cases.inputs")[0]
        options[_INPUTS] = case_files.place_of(inputs, folder)
        input_files[options[_INPUTS]] = inputs

    paths = case_files.find(written, folder, key="cases", built_in=BUILT_IN)
    if table.name and len(paths) > 1:
        raise Problem(f"cases: {written} finds {len(paths)} files, which cannot all be named {table.name}")

    cases = []
    for path in paths:
        if path.name == "__init__.py" and "*" in written:
            continue
        _check_kind(path, kind)

        place = case_files.place_of(path, folder)
        import_path = [Path(place).parent.as_posix(), ".", *shared.import_path]
        imported_files = _files_of_imports(table.imports or [], path, folder)
        case = Case(
            name=table.name or _name_of(path),
            kind=kind.name,
            entry=place,
            files=case_files.joined(shared.files, input_files, imported_files, case_files.contents(path, place)),
            import_path=tuple(dict.fromkeys(import_path)),
            modes=_modes_of(path, table, config),
            limit=table.limit,
            options=options,
        )
        if path.suffix == notebooks.SUFFIX:
            case = _with_code_of_notebook(case, path)
        if kind.is_captured:
            case = _with_surroundings(case, path, folder)
        cases.append(case)
    return cases


def _files_of_imports(module_names: list[str], model: Path, folder: Path) -> case_files.FilesByPlace:
    """Find the code of those modules that lie beside the model or the matrix, so that `files` need not list it."""
    found = {}
    for module_name in module_names:
        top = module_name.partition(".")[0]
        for path in (folder / top, folder / f"{top}.py", model.parent / top, model.parent / f"{top}.py"):
            if path.exists():
                contents = case_files.contents(path, case_files.place_of(path, folder))
                found.update({place: file for place, file in contents.items() if file.suffix == ".py"})
    return found


def _with_code_of_notebook(case: Case, path: Path) -> Case:
    script = notebooks.as_script(path)
    options = dict(case.options)
    if script.notes:
        options[NOTES] = script.notes
    return dataclasses.replace(case, source=script.source, options=options)


def _with_surroundings(case: Case, path: Path, folder: Path) -> Case:
    script = surroundings.Script(
        path=path,
        place=case.entry,
        source=case.source or path.read_bytes(),
        arguments=case.options.get("args", []),
        matrix_folder=folder,
    )
    found = surroundings.find(script, listed=case.files)

    options = dict(case.options)
    if found.start != ".":
        options[START] = found.start
    return dataclasses.replace(case, files=case.files | found.own, options=options, surroundings=found.surroundings)


def _built_in_case(name: str, table: CaseTable, config: Config) -> Case:
    path = BUILT_IN[name]
    return Case(
        name=table.name or name,
        kind=kinds.CASE.name,
        entry=path.name,
        files={path.name: path},
        import_path=(),
        modes=_modes_of(path, table, config),
        limit=table.limit,
        options=_plain_options(table),
    )


def _plain_options(table: CaseTable) -> dict[str, Any]:
    """Collect the options that an entry sets and that a case keeps as they are written."""
    options = {}
    for key in table.kind.options:
        value = getattr(table, key)
        if value not in (None, []) and key != _INPUTS:
            options[key] = value
    return options


def _check_kind(path: Path, kind: CaseKind) -> None:
    if case_files.is_of_kind(path, kind):
        return

    wanted = case_files.file_words([kind])
    if not kind.is_source:
        raise Problem(f"cases: {path.name} is no {wanted}")
    folder_of_cases = f'"{path.name}/*{kind.suffixes[0]}"'
    saved_model = f'{{ {kinds.MODEL.name} = "{path.name}" }}'
    raise Problem(
        f"cases: {path.name} is not a {wanted}; "
        f"write {folder_of_cases} for a folder of cases, or {saved_model} for a saved model"
    )


def _name_of(path: Path) -> str:
    name = path.name if path.is_dir() else path.stem
    return unicodedata.normalize("NFC", name)


def _modes_of(path: Path, table: CaseTable, config: Config) -> tuple[str, ...]:
    if table.kind.runs_as_written:
        return (table.kind.own_mode,)

    names = list(table.modes or config.modes)
    if table.kind is kinds.MODEL and path.is_dir():
        # A SavedModel has no eager mode, so the other modes are compared with its graph as it was saved.
        names.insert(0, modes.GRAPH_NO_GRAPPLER.name)
    if any(map(modes.is_converted, names)):
        if modes.counterpart_among(names) is None:
            names.append(modes.EAGER.name)
        names.sort(key=modes.is_converted)  # so that none of them is the first mode
    if table.kind.is_captured:
        names.append(modes.SCRIPT)
    return tuple(dict.fromkeys(names))
