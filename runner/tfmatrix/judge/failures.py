"""Whether two arms that ended without a result did so for the same cause."""

import re

from tfmatrix.store.documents import Evidence

# Two messages give the same reason if they share at least this part of the shorter one's words.
_LEAST_SHARE_OF_WORDS = 1 / 3
# Short words say little, and numbers and addresses change from run to run.
_WORD = re.compile(r"\b[a-z]{4,}\b")
_WORDS_OF_ANY_MESSAGE = {"cannot", "error", "expected", "from", "have", "must", "tensor", "that", "this", "with"}
# What releases change in the name of one op: its scope, its number, oneDNN's prefix, and its own version.
_VARYING_IN_OP = re.compile(r".*/|_\d+$|_(Mkl|OneDnn)(Native)?|Batch(?=MatMul)|V\d+")


def have_same_cause(a: Evidence, b: Evidence) -> bool:
    """Say whether both arms failed, and nothing that is known of both failures tells them apart."""
    if a.status == "ok":
        return False
    if (a.status, a.cause, a.ending, a.exception) != (b.status, b.cause, b.ending, b.exception):
        return False
    return _have_same_place(a, b) and _have_same_op(a, b) and _give_same_reason(a.message, b.message)


def _have_same_place(a: Evidence, b: Evidence) -> bool:
    if not a.place or not b.place:
        return True
    if a.code == b.code:
        return a.place == b.place
    return a.source_line == b.source_line  # an edit may have moved the line


def _have_same_op(a: Evidence, b: Evidence) -> bool:
    if not a.op or not b.op:
        return True
    return _VARYING_IN_OP.sub("", a.op) == _VARYING_IN_OP.sub("", b.op)


def _give_same_reason(one: str, other: str) -> bool:
    """Releases reword their messages, but keep the names of what went wrong."""
    our_words = _telling_words(one)
    their_words = _telling_words(other)
    fewest = min(len(our_words), len(their_words))
    return len(our_words & their_words) >= _LEAST_SHARE_OF_WORDS * fewest


def _telling_words(message: str) -> set[str]:
    return set(_WORD.findall(message.lower().replace("_", " "))) - _WORDS_OF_ANY_MESSAGE
