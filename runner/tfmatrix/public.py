"""What `import tfmatrix` offers. It takes plain values, and gives objects whose attributes are the keys of the JSON."""

import json
import os
import shlex
from collections.abc import Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from tfmatrix import api
from tfmatrix.backends import table
from tfmatrix.checking import output
from tfmatrix.checking.checked import Checked
from tfmatrix.checking.request import Request
from tfmatrix.errors import NotRun, Problem, Unsupported, nearest
from tfmatrix.execution.executor import ExecutionOptions

Word = str | os.PathLike[str]


class Check(SimpleNamespace):
    """The outcome of `check`. It shows as its table, in a notebook too."""

    def __init__(self, checked: Checked) -> None:
        data = json.loads(output.render(checked, "json"), object_hook=lambda keys: SimpleNamespace(**keys))
        super().__init__(**vars(data))
        self._text = output.as_text(checked)
        self._markdown = output.as_markdown(checked)

    def __repr__(self) -> str:
        return self._text

    def _repr_markdown_(self) -> str:
        return self._markdown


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
) -> Check:
    """Do what `tfmatrix check` does. `packages` stands for --with. A problem raises `tfmatrix.Error`."""
    request = Request(
        file=Path(file),
        args=shlex.split(args) if isinstance(args, str) else _words(args),
        old=None if old is None else str(old),
        new=_words(new),
        packages=_words(packages),
        modes=_words(modes),
        out=None if out is None else Path(out),
    )
    options = ExecutionOptions(backend=_backend(), env=tuple(_words(env)), unprotected=unprotected)
    try:
        checked = api.check(request, options=options)
    except (NotRun, Unsupported, OSError) as error:
        raise Problem(str(error)) from error

    if checked.results.manifest.interrupted:
        raise KeyboardInterrupt
    return Check(checked)


def _words(value: Any) -> list[str]:
    if value is None:
        return []
    if isinstance(value, list | tuple):
        return [str(item) for item in value]
    return [str(value)]


def _backend() -> str:
    name = os.environ.get("TFMATRIX_BACKEND") or table.AUTO
    if name not in table.choices():
        raise Problem(f"TFMATRIX_BACKEND={name} is unknown; {nearest(name, table.choices())}")
    return name
