"""Values as Python text. Whatever comes from the results enters a script through `literal`, so it stays data."""

import json
import math
import textwrap
from dataclasses import dataclass
from typing import Any, TypeAlias

from tfmatrix.report.escaping import printable

INDENT = "    "
_DOCSTRING_WIDTH = 116


@dataclass(frozen=True)
class Code:
    """Text that goes into a script as it is. Anything in it that comes from the results must be a `literal` already."""

    text: str


# The type of a field that holds `Code`. To the parts it is whatever that code gives when the script runs.
Expression: TypeAlias = Any
# True or False if the answer is known when the script is written, and otherwise the code that asks.
Condition: TypeAlias = bool | Code


def literal(value: object) -> str:
    """Write a value as an expression. A float is a limit, so two digits of it are enough."""
    if isinstance(value, Code):
        return value.text
    if isinstance(value, float):
        return "np.inf" if math.isinf(value) else f"{value:.2g}"
    if isinstance(value, list):
        return f"[{_items(value)}]"
    if isinstance(value, tuple) and len(value) > 1:
        return f"({_items(value)})"
    if isinstance(value, dict):
        return _dictionary(value)
    if isinstance(value, str) and value.isascii():
        return json.dumps(value)
    return ascii(value)


def _items(values: list[Any] | tuple[Any, ...]) -> str:
    return ", ".join(map(literal, values))


def _dictionary(entries: dict[Any, Any]) -> str:
    if not entries:
        return "{}"
    lines = [f"{INDENT}{literal(key)}: {literal(value)}," for key, value in entries.items()]
    return "\n".join(["{", *lines, "}"])


def long_text(text: str) -> Code:
    """Write a text so that it reads as it does in its file, where a raw string can hold it."""
    would_change = "'''" in text or "\0" in text or "\r" in text or text.endswith(("'", "\\"))
    if would_change:
        return Code(literal(text))
    return Code(f"r'''{text}'''")


def docstring(paragraphs: list[str], last_line: str) -> str:
    """Write paragraphs as a docstring that nothing in them can end."""
    wrapped = []
    for paragraph in paragraphs:
        plain = printable(paragraph).replace("\\", "/").replace('"', "'")
        wrapped.append(textwrap.fill(plain, _DOCSTRING_WIDTH, break_on_hyphens=False))

    body = "\n\n".join([*wrapped, last_line])
    return f'"""{body}\n"""'
