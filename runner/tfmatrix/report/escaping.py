"""Makes text from a case, or from someone else's results, safe to print."""

import re

_UNSAFE = re.compile(
    "["
    r"\x00-\x08\x0b-\x1f\x7f-\x9f"  # control characters, but for the tab and the newline
    r"\u202a-\u202e\u2066-\u2069"  # marks that change the direction of text
    r"\ud800-\udfff\ufffe\uffff"  # code points that UTF-8 or XML cannot hold
    "]"
)
_REPLACEMENT = "\ufffd"


def printable(text: str) -> str:
    """Replaces each character that could steer a terminal."""
    return _UNSAFE.sub(_REPLACEMENT, text)


def one_line(text: str) -> str:
    """Turns each stretch of white space into one space, and drops it at both ends."""
    return " ".join(text.split())
