"""Read matrix.toml as people save it, and turn a mistake into one message."""

import codecs
import re
from pathlib import Path
from typing import Any

import tomli
from pydantic import ValidationError

from tfmatrix.errors import Problem
from tfmatrix.plan.schema import Config

# Our words for pydantic's types of error.
_ERROR_WORDS = {
    "missing": "is missing; add it",
    "too_short": "is empty; give it at least one value",
    "string_too_short": "is empty; give it a value",
    "string_type": "must be text in quotes",
    "float_type": "must be a number, with no quotes or unit",
    "greater_than": "must be more than 0",
    "model_type": "must be a table, written as { key = value }",
    "dict_type": "must be a table",
}
# What a line that is not valid TOML may look like, and the advice for it. The first that matches is given.
_TOML_HINTS = (
    (r"=.*(?<![\w\"'.])\d+\.\d+\.\d+", "put versions in quotes"),
    ("[“”‘’]", "use straight quotes"),
    ("[\u00a0\u200b]", "the line holds an invisible or non-breaking space"),
    (r"\\", "write paths with / or in 'single quotes'"),
    (r"\b(True|False|TRUE|FALSE)\b", "write true and false in lower case"),
    (r"=[\s\[]*[A-Za-z]", "text needs quotes"),
)
# The place of a value in one of these lists is left out of a message, since a single value is written with no list.
_PLACE_IN_OPTIONAL_LIST = re.compile(r"^(matrix\.(?!exclude)\w+|modes)\[\d+\]")
_LONGEST_QUOTED_LINE = 80


def read_text(path: Path) -> str:
    """Read a file in UTF-8, UTF-16 or Windows-1252, with any line ends."""
    data = path.read_bytes()
    try:
        text = data.decode(_likely_encoding(data))
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return re.sub(r"\r+\n?", "\n", text)


def _likely_encoding(data: bytes) -> str:
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"

    # With no byte order mark, UTF-16 shows in the zero halves of its first two characters.
    if data.startswith(b"\0"):
        return "utf-16-be"
    if b"\0" in data[:4]:
        return "utf-16-le"
    return "utf-8-sig"


def read_config(path: Path) -> Config:
    try:
        return Config.model_validate(read_toml(path))
    except ValidationError as error:
        raise Problem(f"{path}: {explain_invalid(error)}") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        text = read_text(path)
    except FileNotFoundError:
        raise Problem(f"{path} does not exist; `tfmatrix init` writes a matrix to start from") from None
    except OSError as error:
        raise Problem(f"{path}: {error.strerror}; name a matrix file") from None

    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        raise Problem(f"{path}: {_explain_bad_toml(error, text)}") from None


def _explain_bad_toml(error: tomli.TOMLDecodeError, text: str) -> str:
    line = ""
    number = re.search(r"line (\d+)", str(error))  # older releases of tomli give the line only in their message
    if number:
        line = text.split("\n")[int(number[1]) - 1].strip()

    if line:
        return f"{error} in `{line[:_LONGEST_QUOTED_LINE]}`; {_toml_hint(line)}"
    return f"{error}; {_toml_hint(line)}"


def _toml_hint(line: str) -> str:
    for pattern, hint in _TOML_HINTS:
        if re.search(pattern, line):
            return hint
    return "mend the TOML there"


def explain_invalid(error: ValidationError) -> str:
    """Say what the first mistake is, and under which key."""
    first = error.errors()[0]
    key = _key_words(first["loc"])
    if first["type"] in _ERROR_WORDS:
        return f"{key} {_ERROR_WORDS[first['type']]}"

    message = first["msg"].removeprefix("Value error, ")
    if key:
        return f"{key}: {message}"
    return message


def _key_words(location: tuple[int | str, ...]) -> str:
    """Write the place of a value as in `cell[2].threads`, counting from 1."""
    key = ""
    for part in location:
        if isinstance(part, int):
            key += f"[{part + 1}]"
        else:
            key += f".{part}"
    return _PLACE_IN_OPTIONAL_LIST.sub(r"\1", key.lstrip("."))
