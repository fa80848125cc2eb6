"""From `cases` and `files` to the files that each case takes into a cell."""

import functools
import glob
import os
import unicodedata
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tfmatrix import shipped
from tfmatrix.errors import Problem, nearest
from tfmatrix.plan.schema import CaseTable, Config

BUILT_IN = {path.stem.replace("_", "-"): path for path in sorted((shipped.PACKAGE / "cases").glob("[!_]*.py"))}
SCRIPT = "script"
_SKIPPED = ("__pycache__", ".git", ".venv", ".DS_Store", ".ipynb_checkpoints")


@dataclass(frozen=True)
class Case:
    name: str
    kind: str  # "case", "model" or "script"
    entry: str  # its place among `files`
    files: dict[str, Path]  # by their place in the cell's working folder
    import_path: tuple[str, ...]
    modes: tuple[str, ...]
    limit: float | None = None
    options: dict[str, Any] = field(default_factory=dict)  # steps, inputs, signature, outputs

    @functools.cached_property
    def is_saved_model(self) -> bool:
        return self.kind == "model" and self.entry not in self.files

    def why_no_mode(self, mode: str) -> str | None:
        if self.is_saved_model and mode == "eager":
            return "a SavedModel runs a graph even when it is called eagerly"
        if self.kind == "model" and mode == "session":
            return "a saved model is loaded with eager execution on"
        return None


def _find(written: str, folder: Path, key: str) -> list[Path]:
    spellings = [written, *(unicodedata.normalize(form, written.replace("\\", "/")) for form in ("NFC", "NFD"))]
    for spelling in map(os.path.expanduser, spellings):
        if (folder / spelling).exists():
            return [folder / spelling]
        if found := sorted(glob.glob(spelling, root_dir=folder, recursive=True)):
            return [folder / name for name in found]
    if any(character in written for character in "*?["):
        raise Problem(f"{key}: {written} matches no file; globs are relative to the matrix file")
    beside = [str(Path(written).with_name(path.name)) for path in (folder / written).parent.glob("*")]
    advice = nearest(written, [*BUILT_IN, *beside] if key == "cases" else beside)
    if not advice.startswith("did you"):
        built_in = f", and the built-in cases are {', '.join(BUILT_IN)}" if key == "cases" else ""
        advice = f"paths are relative to the matrix file{built_in}"
    raise Problem(f"{key}: {written} does not exist; {advice}")


def _place(path: Path, folder: Path) -> str:
    """Files keep their place relative to the matrix. Those from elsewhere go beside it, and leave no path behind."""
    path, folder = Path(os.path.abspath(path)), Path(os.path.abspath(folder))
    return path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path.name


def _contents(path: Path, place: str) -> dict[str, Path]:
    if not path.is_dir():
        return {place: path}
    found = {}
    for root, folders, names in os.walk(path, followlinks=True):
        if ".tfmatrix-results" in names or "pyvenv.cfg" in names:
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if name not in _SKIPPED)
        for file in (Path(root, name) for name in sorted(names) if name not in _SKIPPED):
            if file.is_file():
                found[(place / file.relative_to(path)).as_posix()] = file
    return found


def _joined(*groups: dict[str, Path]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    for place, path in (item for group in groups for item in group.items()):
        if files.setdefault(place, path) != path and not files[place].samefile(path):
            raise Problem(f"files: {files[place]} and {path} would both be {place} in a cell; rename one")
    return files


def _shared(config: Config, folder: Path) -> tuple[dict[str, Path], list[str]]:
    groups, import_path = [], []
    for path in (path for written in config.files for path in _find(written, folder, "files")):
        place = _place(path, folder)
        groups.append(_contents(path, place))
        is_package = (path / "__init__.py").exists()
        if is_package or path.suffix == ".py":
            import_path.append(Path(place).parent.as_posix())
        if path.is_dir():
            import_path.append(place)
    return _joined(*groups), import_path


def _check_kind(path: Path, kind: str) -> None:
    if kind == "model" and not (path.suffix in (".keras", ".h5", ".hdf5") or any(path.glob("saved_model.pb*"))):
        raise Problem(f"cases: {path.name} is no .keras file, .h5 file or SavedModel folder")
    if kind != "model" and (path.is_dir() or path.suffix != ".py"):
        advice = f'write "{path.name}/*.py" for a folder of cases, or {{ model = "{path.name}" }} for a saved model'
        raise Problem(f"cases: {path.name} is not a Python file; {advice}")


def _cases(table: CaseTable, config: Config, folder: Path, shared: dict[str, Path], path: list[str]) -> list[Case]:
    kind = "case" if table.case else "model" if table.model else SCRIPT
    written, modes = getattr(table, kind), tuple(dict.fromkeys(table.modes or config.modes))
    options = {key: value for key in ("steps", "signature", "outputs") if (value := getattr(table, key))}
    if kind == "case" and written in BUILT_IN:
        entry = BUILT_IN[written]
        return [Case(written, kind, entry.name, {entry.name: entry}, (), modes, table.limit, options)]
    data = {}
    if table.inputs:
        inputs = _find(table.inputs, folder, "cases.inputs")[0]
        options["inputs"] = _place(inputs, folder)
        data = {options["inputs"]: inputs}
    cases = []
    for entry in _find(written, folder, "cases"):
        if entry.name == "__init__.py" and "*" in written:
            continue
        _check_kind(entry, kind)
        place, own = _place(entry, folder), (SCRIPT,) if kind == SCRIPT else modes
        if entry.is_dir():  # with no eager mode, the graph as it was saved is what the others are held against
            own = tuple(dict.fromkeys(("graph-no-grappler", *modes)))
        files = _joined(shared, data, _contents(entry, place))
        import_path = tuple(dict.fromkeys([Path(place).parent.as_posix(), ".", *path]))
        name = unicodedata.normalize("NFC", entry.name if entry.is_dir() else entry.stem)
        cases.append(Case(name, kind, place, files, import_path, own, table.limit, options))
    return cases


def find_cases(config: Config, folder: Path) -> list[Case]:
    shared, import_path = _shared(config, folder)
    cases: dict[str, Case] = {}
    for table in config.cases:
        for case in _cases(table, config, folder, shared, import_path):
            earlier = cases.get(case.name)
            if earlier and earlier.entry != case.entry:
                raise Problem(f"cases: {earlier.entry} and {case.entry} are both named {case.name}; rename one")
            # A file that a glob also finds keeps the options of its own entry.
            if not earlier or table.model_fields_set - {"case"}:
                cases[case.name] = case
    return list(cases.values())
