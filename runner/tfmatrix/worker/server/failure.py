"""An exception as a person needs it: what was raised, by which op, from which line of the case."""

from __future__ import annotations

import errno
import linecache
import os
import re
import sys
import traceback
from pathlib import Path

from ..shared.wire import Json

_OP = re.compile(r"\[Op:(?!__)(\w+)\]|\{\{function_node __wrapped__(\w+?)_(?:device|[A-Z]\w*?_)|\{\{node ([^}]+)\}\}")
_NOISE = re.compile(r"\{\{function_node [^}]*\}\}|\[\[.*?\]\]|\[Op:\w+\]( name: ?\S*)?|\x1b\[\d*m")
_HEADINGS = (
    "in user code",
    "Graph execution error",
    "Detected at node",
    "Node: ",
    "Traceback",
    "Exception encountered",
)
_TRAILERS = r"\n\s*(?:Original stack trace|Call arguments received|Arguments received|The op is created at|Errors may)"
DISK_FULL = {"status": "not-run", "detail": "the cell's disk is full; free some space and run again"}


class CaseError(Exception):
    """The case breaks a rule of tfmatrix; the message says how to mend it."""


def scrub(text: str, folder: Path) -> str:
    """Take this machine's paths out of a message."""
    for path in (folder / "work", folder, folder.parent, os.environ["TFMATRIX_SITE"], sys.prefix):
        if len(str(path)) > len("/usr/local"):
            text = text.replace(f"{path}/", "").replace(str(path), ".")
    return text


def is_full_disk(error: BaseException) -> bool:
    """Also by its words, since TensorFlow's own file operations raise no OSError."""
    said = any(os.strerror(number) in str(error) for number in (errno.ENOSPC, errno.EDQUOT))
    return said or (isinstance(error, OSError) and error.errno == errno.EFBIG)


def _message(error: BaseException) -> str:
    """The exception's own words, without the stack traces that TensorFlow folds into them."""
    lines, frame_indent = [], -1
    for line in re.split(_TRAILERS, str(error))[0].splitlines():
        words, indent = line.strip(), len(line) - len(line.lstrip())
        if words.startswith('File "') or re.match(r"\S+\.py:\d+ ", words):
            frame_indent = indent
        elif words and not words.startswith(_HEADINGS) and not 0 <= frame_indent < indent:
            frame_indent = -1
            lines.append(words)
    text = " ".join(_NOISE.sub("", " ".join(lines)).split())
    return re.sub(rf"^{type(error).__name__}: ", "", text)


def _case_line(error: BaseException, work: str) -> str:
    places = [(frame.filename, frame.lineno or 0) for frame in traceback.extract_tb(error.__traceback__)]
    if isinstance(error, SyntaxError):
        places.append((error.filename or "", error.lineno or 0))
    # In a graph, the line that made the op is only in the message.
    pattern = rf'({re.escape(work)}[^"\n:]+)(?:", line |:)(\d+)'
    places += [(name, int(line)) for name, line in re.findall(pattern, str(error))]
    own = [place for place in places if place[0].startswith(work)]
    if own:
        return f"{own[-1][0]}:{own[-1][1]}: {linecache.getline(*own[-1]).strip()}"
    return "" if isinstance(error, CaseError) or not places else "{}:{}".format(*places[-1])


def _advice(error: BaseException) -> str:
    if isinstance(error, ModuleNotFoundError) or "No module named" in str(error):
        return "add its package to `packages`, or your own code to `files`, in matrix.toml"
    if isinstance(error, FileNotFoundError) or "No such file or directory" in str(error):
        return "a cell sees only what `files` in matrix.toml lists"
    if "has no attribute 'numpy'" in str(error):
        return "a step that is not traceable needs `WRAP = False`"
    return ""


def describe(error: BaseException, folder: Path) -> Json:
    message = _message(error)
    if isinstance(error, CaseError) or "CaseError: " in message:  # AutoGraph and Keras wrap what passes through them
        headline = message.split("CaseError: ")[-1]
    else:
        headline = f"{type(error).__name__}: {message}"
    found = _OP.search(str(error))
    op = next(filter(None, found.groups())) if found else getattr(getattr(error, "node_def", None), "name", "")
    line = _case_line(error, f"{folder / 'work'}{os.sep}")
    parts = [scrub(headline, folder)[:400].rstrip(". "), op and f"op {op}", line and f"at {line}", _advice(error)]
    return {
        "status": "error",
        "detail": scrub("; ".join(filter(None, parts)), folder),
        "exception": type(error).__name__,
        "message": scrub(message, folder)[:4000],
    }
