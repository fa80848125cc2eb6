"""Notice what a job takes from outside its own files: other paths, variables and the network.

The job's process writes each use to a journal as it happens, so that a crash loses none. The main loop reads that.
"""

from __future__ import annotations

import contextlib
import json
import os
import re
import sys
import sysconfig
from pathlib import Path
from typing import Any

from ..shared import fingerprints
from ..shared.fingerprints import ASKED, NAMED, READ
from ..shared.messages import CaseSpec, OutsideUse
from . import startup
from .folders import JobFolders

# The other kinds of line in a journal.
_WRITTEN = "written"
_VARIABLE = "variable"
_NETWORK = "network"

_SYSTEM_FOLDERS = (
    *("/bin", "/dev", "/etc", "/lib", "/lib64", "/proc", "/sbin", "/sys", "/System", "/private/etc"),
    *("/usr/bin", "/usr/lib", "/usr/sbin", "/usr/share", "/usr/local/bin", "/usr/local/lib"),
)
# The modules through which a case asks for a variable, or about a path.
_GO_BETWEENS = (
    *("os", "collections.abc", "_collections_abc"),
    *("genericpath", "pathlib", "pathlib._abc", "pathlib._local", startup.__name__),
)
_MOST_PATHS = 2000
# A string that starts with a slash, up to its end or to a placeholder or a wildcard.
_PATH_IN_CODE = re.compile(r"""["'](?P<path>/[^"'\n{%*?\[]+)(?P<is_cut>[{%*?\[])?""")


def _is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


class Journal:
    """Making one starts to watch, for the rest of the process. `tracked` are folders whose state is in the key."""

    def __init__(self, folders: JobFolders, tracked: list[Path]) -> None:
        self.watches_variables = True
        self._work = str(folders.work)
        self._seen: set[tuple[str, str]] = set()
        self._file = os.open(folders.journal, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

        of_the_cell = [str(folders.scratch), os.environ["TFMATRIX_SITE"], sysconfig.get_path("stdlib")]
        self._known_folders = [*of_the_cell, *map(os.path.realpath, of_the_cell)]
        self._known_folders += [*map(str, tracked), *_SYSTEM_FOLDERS]
        self._usual_import_path = list(sys.path)

        self._watch_variables()
        self._watch_questions()
        if sys.version_info >= (3, 8):
            sys.addaudithook(self._hear)

    def _add(self, kind: str, name: str) -> None:
        if (kind, name) in self._seen:
            return
        self._seen.add((kind, name))
        with contextlib.suppress(OSError):  # the disk is full, which the job will find out for itself
            os.write(self._file, f"{json.dumps([kind, name])}\n".encode())

    def _add_path(self, kind: str, given: Any) -> None:
        if not isinstance(given, (str, bytes, os.PathLike)):  # it is a descriptor
            return
        with contextlib.suppress(OSError):  # the working folder may have been deleted
            path = os.path.abspath(os.fsdecode(given))
            is_bytecode = "/__pycache__/" in path
            if is_bytecode or not any(_is_within(path, folder) for folder in self._known_folders):
                self._add_outside(kind, path, is_bytecode)

    def _add_outside(self, kind: str, path: str, is_bytecode: bool) -> None:
        if not is_bytecode:
            self._add(kind, path)
        elif kind == READ:  # Python then does not open the source
            folder, _, name = path.rpartition("/__pycache__/")
            self._add_path(READ, f"{folder}/{name.partition('.')[0]}.py")

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            path, _, flags = arguments
            only_writes = flags & os.O_ACCMODE == os.O_WRONLY or flags & (os.O_TRUNC | os.O_EXCL)
            self._add_path(_WRITTEN if only_writes else READ, path)
        elif event in ("os.listdir", "os.scandir", "sqlite3.connect"):
            self._add_path(READ, arguments[0])
        elif event in ("subprocess.Popen", "os.system"):
            self._note_command(arguments[1] if event == "subprocess.Popen" else arguments[0])
        elif event == "socket.connect" and isinstance(arguments[1], tuple):
            self._add(_NETWORK, "")

    def _note_command(self, command: Any) -> None:
        """Another program's reads cannot be heard, so the paths among its arguments count as read."""
        arguments = command if isinstance(command, (list, tuple)) else [command]
        for argument in map(os.fsdecode, arguments):
            for word in (argument, *argument.split()):
                self._add_named(word.rpartition("=")[2].strip("'\""))

    def _watch_questions(self) -> None:
        """A case may load a checkpoint only if there is one. Python tells of no such question by itself."""
        original = os.stat

        def stat(path: Any, *args: Any, **kwargs: Any) -> os.stat_result:
            if self._is_asked_by_case():
                self._add_path(ASKED, path)
            return original(path, *args, **kwargs)

        os.stat = stat
        for abilities in (os.supports_fd, os.supports_dir_fd, os.supports_follow_symlinks):
            if original in abilities:
                abilities.add(stat)

    def _watch_variables(self) -> None:
        """Only reads by the case's own code count. Libraries read the cell's settings, which shape no fixture."""
        environment_class: Any = type(os.environ)
        original = environment_class.__getitem__

        def read(environment: Any, name: Any) -> Any:
            if self._is_asked_by_case():
                self._note_variable(os.fsdecode(name))
            return original(environment, name)

        environment_class.__getitem__ = read

    def _is_asked_by_case(self) -> bool:
        frame: Any = sys._getframe(2)
        while frame and frame.f_globals.get("__name__") in _GO_BETWEENS:
            frame = frame.f_back
        return frame is not None and frame.f_code.co_filename.startswith(self._work)

    def _note_variable(self, name: str) -> None:
        if self.watches_variables:
            self._add(_VARIABLE, name)

    def _add_named(self, path: str) -> None:
        """A file that is absent counts too, since it may come. But a text such as "/gpu:0" is no path."""
        if not path.startswith("/") or not path.strip("/"):
            return
        top_folder = f"/{path.split('/')[1]}"
        if os.path.exists(top_folder):
            self._add_path(NAMED, path)

    def note_named_paths(self, case: CaseSpec, variables: dict[str, str]) -> None:
        """TensorFlow, h5py and their like open files without Python's help, so a path that is named counts as read."""
        for text in (*case.options.get("args", []), *variables.values()):
            self._add_named(text.rpartition("=")[2])

        for place in case.files:
            if place.endswith(".py"):
                source = Path(self._work, place).read_text(encoding="utf-8", errors="replace")
                for found in _PATH_IN_CODE.finditer(source):
                    self._add_named(os.path.dirname(found["path"]) if found["is_cut"] else found["path"])

    def note_import_path(self) -> None:
        """Python does not list a folder of its import path that is absent, and 3.7 tells of no file at all."""
        for folder in sys.path:
            if folder not in self._usual_import_path:
                self._add_path(READ if sys.version_info >= (3, 8) else NAMED, folder)


def _lines_by_kind(journal: Path) -> dict[str, set[str]]:
    lines: dict[str, set[str]] = {kind: set() for kind in (READ, NAMED, ASKED, _WRITTEN, _VARIABLE, _NETWORK)}
    with contextlib.suppress(FileNotFoundError):
        for line in journal.read_text().splitlines():
            kind, name = json.loads(line)
            lines[kind].add(name)
    return lines


def _fingerprint(path: str, way: str, began: float) -> str:
    with contextlib.suppress(OSError):
        if os.path.isfile(path) and os.path.getmtime(path) > began:  # the job may have read what it was before
            return "changed while it ran"
    return fingerprints.of_path(path, way)


def summed_up(folders: JobFolders, began: float) -> OutsideUse:
    """Read the journal of a job that has ended. `began` is the time of day at which it started."""
    lines = _lines_by_kind(folders.journal)

    def inputs_among(paths: set[str]) -> list[str]:
        return [path for path in paths if not any(_is_within(written, path) for written in lines[_WRITTEN])]

    # Where a path is used in several ways, the later one here covers the earlier.
    ways = dict.fromkeys(inputs_among(lines[ASKED]), ASKED)
    ways.update(dict.fromkeys(lines[READ], READ))
    ways.update(dict.fromkeys(inputs_among(lines[NAMED]), NAMED))

    paths = []
    for count, (path, way) in enumerate(sorted(ways.items())):
        if count == _MOST_PATHS:
            paths.append([os.path.dirname(path), way, fingerprints.UNKNOWN])
            break
        paths.append([path, way, _fingerprint(path, way, began)])
    return OutsideUse(paths, sorted(lines[_VARIABLE]), uses_network=bool(lines[_NETWORK]))
