"""What `import tfmatrix` offers. It takes plain values, and gives objects whose attributes are the keys of the JSON."""

import contextlib
import dataclasses
import json
import os
import shlex
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tfmatrix import api, digests
from tfmatrix.backends import table
from tfmatrix.checking import output
from tfmatrix.checking.request import Request
from tfmatrix.errors import NotRun, Problem, Unsupported, nearest
from tfmatrix.execution.executor import ExecutionOptions
from tfmatrix.judge import selection
from tfmatrix.plan import matrix as matrices
from tfmatrix.progress import Progress, ShownProgress
from tfmatrix.report import as_json
from tfmatrix.report.model import Report
from tfmatrix.report.overview import as_markdown, terminal
from tfmatrix.report.upgrade import as_json as upgrade_json
from tfmatrix.report.upgrade import markdown as upgrade_markdown
from tfmatrix.report.upgrade import table as upgrade_table
from tfmatrix.store.documents import Manifest

Word = str | os.PathLike[str]
Axes = Mapping[str, Any]


class Keys(SimpleNamespace):
    """An object of the JSON. A key can be read as `row.verdict` or as `row["verdict"]`."""

    def __getitem__(self, key: str) -> Any:
        return vars(self)[key]


class _Outcome(Keys):
    """It has the keys of `--format json`, and shows as its table, in a notebook too."""

    summary: str
    fails: bool
    rows: list[Keys]

    def __init__(self, *, as_json: str, text: str, markdown: str) -> None:
        super().__init__(**vars(json.loads(as_json, object_hook=lambda keys: Keys(**keys))))
        self._text = text
        self._markdown = markdown

    def __repr__(self) -> str:
        return self._text

    def _repr_markdown_(self) -> str:
        return self._markdown


class Results(_Outcome):
    """The results of a matrix. `fails` is true where `tfmatrix report --check` would exit 1."""

    findings: list[Keys]
    path: Path

    def __init__(self, report: Report) -> None:
        text = terminal.render(report)
        super().__init__(as_json=as_json.render(report), text=text, markdown=as_markdown.render(report))
        self.fails = report.fails or report.judged_nothing
        self.path = Path(report.path).absolute()
        self._arms = _arms_of(report.results.manifest)


class Upgrade(_Outcome):
    """The outcome of `compare` or `check`. `answer` is "safe", "not-safe" or "cannot-tell"."""

    answer: str


def run(
    matrix: Word = "matrix.toml",
    out: Word = "results",
    *,
    cases: str | Sequence[str] = (),
    cells: Axes | None = None,
    fixtures: Word | None = None,
    closer: bool = False,
    cost: bool = False,
    fresh: bool = False,
    refreeze: bool = False,
    jobs: int | None = None,
    backend: str | None = None,
    unprotected: bool = False,
    progress: bool = False,
) -> Results:
    """Do what `tfmatrix run` does. It prints nothing, unless `progress` asks for that on stderr."""
    options = ExecutionOptions(_backend(backend), jobs, fresh=fresh, refreeze=refreeze, unprotected=unprotected)
    with _raising_only_errors():
        planned = matrices.load(Path(matrix))
        switches = {"closer": closer or planned.config.closer, "cost": cost or planned.config.cost}
        planned = dataclasses.replace(planned, config=planned.config.model_copy(update=switches))

        finished = api.run(
            planned,
            Path(matrix),
            Path(out),
            cells=_selector(cells),
            cases=_words(cases),
            fixtures=None if fixtures is None else Path(fixtures),
            options=options,
            progress=_progress(progress),
        )
        if finished.interrupted:
            raise KeyboardInterrupt
        if finished.report.judged_nothing:
            raise Problem(f"nothing could be judged: {finished.report.rows[0].comparison.reason}")
        return Results(finished.report)


def load(path: Word = "results") -> Results:
    """Read stored results, from their folder or their zip."""
    with _raising_only_errors(), api.load(Path(path)) as report:
        return Results(report)


def compare(
    results: Results | Word,
    new_results: Results | Word | None = None,
    *,
    old: Axes | None = None,
    new: Axes | None = None,
    cases: str | Sequence[str] = (),
    modes: str | Sequence[str] = (),
    cells: Axes | None = None,
) -> Upgrade:
    """Do what `tfmatrix compare` does, for two runs or for two sides of one, as `old={"tensorflow": "2.15.1"}`."""
    if new_results is None and not (old and new):
        raise Problem('name two runs, or two sides of one, as in old={"tensorflow": "2.15.1"}, new={…}')

    request = selection.Request(
        old=_selector(old), new=_selector(new), cells=_selector(cells), cases=_words(cases), modes=_words(modes)
    )
    new_path = None if new_results is None else _path_of(new_results)
    with _raising_only_errors(), api.compare(_path_of(results), new_path, request) as upgrade:
        _check_unreplaced(results, upgrade.changes.old.results.manifest)
        _check_unreplaced(new_results, upgrade.changes.new.results.manifest)
        text = upgrade_table.render(upgrade)
        return Upgrade(as_json=upgrade_json.render(upgrade), text=text, markdown=upgrade_markdown.render(upgrade))


def check(
    file: Word,
    *,
    args: str | Sequence[Any] = (),
    old: Word | None = None,
    new: Word | Sequence[Word] = (),
    packages: str | Sequence[str] = (),
    modes: str | Sequence[str] = (),
    env: str | Sequence[str] = (),
    unprotected: bool = False,
    out: Word | None = None,
    progress: bool = False,
) -> Upgrade:
    """Do what `tfmatrix check` does. `packages` stands for --with."""
    request = Request(
        file=Path(file),
        args=shlex.split(args) if isinstance(args, str) else _words(args),
        old=None if old is None else str(old),
        new=_words(new),
        packages=_words(packages),
        modes=_words(modes),
        out=None if out is None else Path(out),
    )
    options = ExecutionOptions(backend=_backend(None), env=tuple(_words(env)), unprotected=unprotected)
    with _raising_only_errors():
        checked = api.check(request, options=options, progress=_progress(progress))

    if checked.results.manifest.interrupted:
        raise KeyboardInterrupt
    text = output.as_text(checked)
    return Upgrade(as_json=output.render(checked, "json"), text=text, markdown=output.as_markdown(checked))


@contextlib.contextmanager
def _raising_only_errors() -> Iterator[None]:
    """Whatever keeps tfmatrix from doing its job reaches the caller as `tfmatrix.Error`."""
    try:
        yield
    except (NotRun, Unsupported, OSError) as error:
        raise Problem(str(error)) from error


def _progress(is_wanted: bool) -> Progress:
    return ShownProgress() if is_wanted else Progress()


def _arms_of(manifest: Manifest) -> set[str]:
    return {digests.of_data(arm.case, arm.cell, arm.mode, arm.evidence) for arm in manifest.arms}


def _path_of(results: Results | Word) -> Path:
    return results.path if isinstance(results, Results) else Path(results)


def _check_unreplaced(results: Results | Word | None, stored: Manifest) -> None:
    if isinstance(results, Results) and not results._arms <= _arms_of(stored):
        raise Problem(f"a later run has replaced the results in {results.path}; give each run an `out` of its own")


def _words(value: Any) -> list[str]:
    if value is None:
        return []
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    return [str(value)]


def _selector(axes: Axes | None) -> list[str]:
    """Write values of axes as the command line takes them. A list stands for any of its values."""
    words = []
    for axis, given in (axes or {}).items():
        for value in given if isinstance(given, list | tuple) else [given]:
            words.append(f"{axis}={value if isinstance(value, str) else json.dumps(value)}")
    return words


def _backend(given: str | None) -> str:
    name = given or os.environ.get("TFMATRIX_BACKEND") or table.AUTO
    if name not in table.choices():
        raise Problem(f"the backend {name} is unknown; {nearest(name, table.choices())}")
    return name
