"""Tell the files that tfmatrix wrote into a results folder from those that a person put there or edited."""

import contextlib
import itertools
import re
from pathlib import Path

from tfmatrix import digests, disk
from tfmatrix.errors import Problem
from tfmatrix.plan import kinds
from tfmatrix.store.content import BLOBS, FOLDERS, INDEX
from tfmatrix.store.documents import Manifest
from tfmatrix.store.results import open_results

_LOCKS = "locks"
_CASES = "cases"
_STORED_NAME = re.compile(r"[0-9a-f]{64}(\.json)?")
_LONGEST_FILE_NAME = 200


def _safe_file_name(name: str) -> str:
    """Make a name from a manifest, which may be someone else's, into one that stays inside its folder."""
    return re.sub(r"[^\w.+ -]", "_", name).lstrip(".")[:_LONGEST_FILE_NAME]


def readable_copies(manifest: Manifest) -> dict[str, str]:
    """List the paths under which people find the locks and the cases' source, each with its blob."""
    copies = {}
    for cell in manifest.cells:
        for name, lock in cell.locks().items():
            if name:
                copies[f"{_LOCKS}/{_safe_file_name(name)}"] = lock

    for case in manifest.cases:
        kind = kinds.KINDS.get(case.kind, kinds.CASE)  # one that only a later release knows is taken for a case file
        if kind.is_source and case.entry in case.files:
            copies[f"{_CASES}/{_safe_file_name(case.name)}{kind.suffixes[0]}"] = case.files[case.entry]
    return copies


def _unedited_copies(out: Path) -> list[Path]:
    found = []
    with contextlib.suppress(Problem), open_results(out) as results:
        entries = tuple(case.entry for case in results.manifest.cases)
        for name, blob in readable_copies(results.manifest).items():
            is_the_case_itself = any(entry.endswith(f"{out.name}/{name}") for entry in entries)
            if (out / name).is_file() and digests.of_file(out / name) == blob and not is_the_case_itself:
                found.append(out / name)
    return found


def in_folder(out: Path) -> set[Path]:
    """List the files that new results may replace or remove."""
    paths = {*out.glob(f"{disk.PARTIAL}*"), *out.glob(f"*/{disk.PARTIAL}*"), *_unedited_copies(out)}
    for name in (BLOBS, INDEX, *FOLDERS.values()):
        paths.update(path for path in (out / name).glob("*") if _STORED_NAME.fullmatch(path.name))
    return paths


def set_aside(path: Path) -> None:
    """Keep a person's file that is in the way, under a name such as `step.kept-1.py`."""
    names = (path.with_stem(f"{path.stem}.kept-{number}") for number in itertools.count(1))
    path.rename(next(name for name in names if not name.exists()))
