"""An exception as a person needs it: what was raised, by which op, from which line of the case."""

from __future__ import annotations

import errno
import linecache
import os
import re
import sys
import traceback
from typing import NamedTuple

from ..shared import notebook_cells
from ..shared.messages import Cause, Failure
from .folders import JobFolders

DISK_FULL = Failure(Cause.DISK_FULL, "the cell's disk is full; free some space and run again")

_LONGEST_HEADLINE = 400
_LONGEST_MESSAGE = 4000
# Results store this name, and AutoGraph and Keras quote it when they wrap what passes through them.
_CASE_ERROR = "CaseError"

# The parts of TensorFlow's messages.
_OP = re.compile(r"\[Op:(?!__)(\w+)\]|\{\{function_node __wrapped__(\w+?)_(?:device|[A-Z]\w*?_)|\{\{node ([^}]+)\}\}")
_NOISE = re.compile(
    r"\{\{function_node [^}]*\}\}|\[Op:\w+\]( name: ?\S*)?|\x1b\[\d*m"
    r"|\[\[(?:\{\{|node )[^\]]*\]\]|^\[\[[A-Za-z_][\w/.:-]*\]\]"  # a node, unlike the rows of an array
)
_CONFIG = re.compile(r"(?:(?<=config=)|(?<=config: ))\{.*\}")  # of a layer or a whole model, which Keras cannot load
_FRAME = re.compile(r'File "|\S+\.py:\d+ ')
# A part that a package has lost, which no further package would bring back.
_LOST_PART = re.compile(r"No module named '\w+\.")
_OF_THE_MACHINE = re.compile(
    r"\[Errno \d+\]|No such file or directory|No module named|MemoryError|KeyboardInterrupt|URL fetch failure"
    r"|(?:ResourceExhausted|PermissionDenied|Unavailable|DeadlineExceeded)Error"
)
_HEADINGS = (
    "in user code",
    "Graph execution error",
    "Detected at node",
    "Node: ",
    "Traceback",
    "Exception encountered when",
)
_TRAILERS = r"\n\s*(?:Original stack trace|Call arguments received|Arguments received|The op is created at|Errors may)"


class CaseError(Exception):
    """The case breaks a rule of tfmatrix. The message says how to mend it."""


class ScriptFailed(CaseError):
    """A script ended with a status other than 0."""


class Unsupported(Exception):
    """This case cannot exist in this mode or version."""


class NotShippable(Exception):
    """A model does not convert, or its runtime does not take it. `cause` says which of the two is to blame."""

    def __init__(self, cause: Cause, words: str, op: str) -> None:
        super().__init__(words)
        self.cause = cause
        self.op = op


def scrub(text: str, folders: JobFolders) -> str:
    """Take this machine's paths out of a message."""
    own = (folders.work, folders.work.parent, folders.case, folders.case.parent, folders.scratch)
    for path in (*own, os.environ["TFMATRIX_SITE"], sys.prefix):
        names_this_machine = len(str(path)) > len("/usr/local")
        if names_this_machine:
            text = text.replace(f"{path}/", "").replace(str(path), ".")
    return text


def is_full_disk(error: BaseException) -> bool:
    if isinstance(error, OSError) and error.errno == errno.EFBIG:
        return True
    # TensorFlow's own file operations raise no OSError, but they quote the system's words.
    return os.strerror(errno.ENOSPC) in str(error) or os.strerror(errno.EDQUOT) in str(error)


def is_of_the_machine(error: BaseException) -> bool:
    """A script's error is known only by its words, and Keras and AutoGraph quote one error inside another."""
    is_of_such_a_class = isinstance(error, (OSError, MemoryError, KeyboardInterrupt, ModuleNotFoundError))
    return is_of_such_a_class or _OF_THE_MACHINE.search(f"{type(error).__name__}: {error}") is not None


def _own_words(error: BaseException) -> str:
    """The exception's message, without the stack traces that TensorFlow folds into it."""
    kept = []
    frame_indent = None  # of the stack frame that is being skipped; its source lines are indented further
    for line in re.split(_TRAILERS, str(error))[0].splitlines():
        words = line.strip()
        indent = len(line) - len(line.lstrip())
        belongs_to_frame = frame_indent is not None and indent > frame_indent
        if _FRAME.match(words):
            frame_indent = indent
        elif words and not words.startswith(_HEADINGS) and not belongs_to_frame:
            frame_indent = None
            kept.append(_CONFIG.sub("{…}", _NOISE.sub("", words)))

    text = " ".join(kept)
    text = " ".join(text.split())
    return re.sub(rf"^{type(error).__name__}: ", "", text)


def _op(error: BaseException) -> str:
    found = _OP.search(str(error))
    if found:
        return next(name for name in found.groups() if name)
    node = getattr(error, "node_def", None)
    return getattr(node, "name", "")


class _Place(NamedTuple):
    where: str = ""  # FILE:LINE
    source_line: str = ""  # empty outside the case's own code
    in_notebook: str = ""  # the cell, and the line within it


def _own_place(file: str, line: int) -> _Place:
    in_notebook = ""
    if file.endswith(notebook_cells.SUFFIX):
        in_notebook = notebook_cells.place_words(linecache.getlines(file), line)
    return _Place(f"{file}:{line}", linecache.getline(file, line).strip(), in_notebook)


def _place(error: BaseException, folders: JobFolders) -> _Place:
    """The last line of the case's own code on the way to the error, or else where it was raised."""
    work = f"{folders.work}{os.sep}"
    places = [(frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno or 0))
    # In a graph, the line that made the op is only in the message.
    for file, number in re.findall(rf'({re.escape(work)}[^"\n:]+)(?:", line |:)(\d+)', str(error)):
        places.append((file, int(number)))

    for file, line in reversed(places):
        if file.startswith(work):
            return _own_place(file, line)
    if isinstance(error, CaseError) or not places:
        return _Place()
    file, line = places[-1]
    return _Place(f"{file}:{line}")


def _advice(error: BaseException, is_captured: bool) -> str:
    """Python's own words are searched too, since Keras and AutoGraph quote an error inside one of another class."""
    lacks_module = isinstance(error, ModuleNotFoundError) or "No module named" in str(error)
    lacks_file = isinstance(error, FileNotFoundError) or "No such file or directory" in str(error)
    if is_captured:
        return _advice_for_script(error, lacks_module, lacks_file)

    if lacks_module:
        return "add its package to `packages`, or your own code to `files`, in matrix.toml"
    if lacks_file:
        return "a cell sees only what `files` in matrix.toml lists"
    if "has no attribute 'numpy'" in str(error):
        return "a step that is not traceable needs `WRAP = False`"
    return ""


def _advice_for_script(error: BaseException, lacks_module: bool, lacks_file: bool) -> str:
    """A script may have been given to `check`, with no matrix file."""
    if lacks_module and not _LOST_PART.search(str(error)):
        return "add its package with `check --with`, or to `packages` in matrix.toml"
    if lacks_file:
        return "a cell sees the script's folder without its hidden files, and what `files` in matrix.toml adds"
    return ""


def _shortened(headline: str) -> str:
    if len(headline) <= _LONGEST_HEADLINE:
        return headline.rstrip(". ")
    whole_words, _, _ = headline[:_LONGEST_HEADLINE].rpartition(" ")
    return f"{whole_words} …"


def _detail(error: BaseException, headline: str, place: _Place, folders: JobFolders, is_captured: bool) -> str:
    parts = [_shortened(scrub(headline, folders))]
    op = _op(error)
    if op:
        parts.append(f"op {op}")
    if place.in_notebook:
        parts.append(f"at {place.where} ({place.in_notebook}): {place.source_line}")
    elif place.source_line:
        parts.append(f"at {place.where}: {place.source_line}")
    elif place.where:
        parts.append(f"at {place.where}")
    parts.append(_advice(error, is_captured))
    return scrub("; ".join(filter(None, parts)), folders)


def _exit_status(error: BaseException) -> str:
    """The status of a script that ended by `sys.exit`."""
    if isinstance(error.__cause__, SystemExit):
        return repr(error.__cause__.code)
    return ""


def _of_conversion(error: NotShippable, folders: JobFolders) -> Failure:
    detail = _shortened(scrub(str(error), folders))
    if error.op:
        detail += f"; op {error.op}"
    message = scrub(str(error), folders)
    return Failure(error.cause, detail, exception=type(error.__cause__).__name__, message=message, op=error.op)


def describe(error: BaseException, folders: JobFolders, is_captured: bool = False) -> Failure:
    """Turn whatever a task raised into its result."""
    if isinstance(error, Unsupported):
        return Failure(Cause.UNSUPPORTED, str(error))
    if isinstance(error, SystemExit):
        return Failure(Cause.EXIT, f"called exit({error.code!r}) before it had a result", ending=repr(error.code))
    if is_full_disk(error):
        return DISK_FULL

    if isinstance(error, NotShippable):
        return _of_conversion(error, folders)

    message = _own_words(error)
    exception = _CASE_ERROR if isinstance(error, CaseError) else type(error).__name__
    if isinstance(error, ScriptFailed):
        cause = Cause.SCRIPT_EXIT
        headline = message
    elif isinstance(error, CaseError) or f"{_CASE_ERROR}: " in message:
        cause = Cause.CASE_RULE
        headline = message.split(f"{_CASE_ERROR}: ")[-1]
    else:
        cause = Cause.EXCEPTION
        headline = f"{exception}: {message}"

    place = _place(error, folders)
    return Failure(
        cause=cause,
        detail=_detail(error, headline, place, folders, is_captured),
        exception=exception,
        message=scrub(message, folders)[:_LONGEST_MESSAGE],
        ending=_exit_status(error),
        place=scrub(place.where, folders) if place.source_line else "",
        source_line=scrub(place.source_line, folders),
        op=_op(error),
        is_of_the_machine=is_of_the_machine(error),
    )
