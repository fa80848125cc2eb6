"""Read matrix.toml as people save it, and turn a mistake into one message."""

import codecs
import re
from pathlib import Path
from typing import Any

import tomli
from pydantic import ValidationError

from tfmatrix.errors import Problem
from tfmatrix.plan.schema import Config

_WANTED = {
    "missing": "is missing; add it",
    "too_short": "is empty; give it at least one value",
    "string_too_short": "is empty; give it a value",
    "string_type": "must be text in quotes",
    "float_type": "must be a number, with no quotes or unit",
    "greater_than": "must be more than 0",
    "model_type": "must be a table, written as { key = value }",
    "dict_type": "must be a table",
}
_TOML_HINTS = (
    (r"=.*(?<![\w\"'.])\d+\.\d+\.\d+", "put versions in quotes"),
    ("[“”‘’]", "use straight quotes"),
    ("[\u00a0\u200b]", "the line holds an invisible or non-breaking space"),
    (r"\\", "write paths with / or in 'single quotes'"),
    (r"\b(True|False|TRUE|FALSE)\b", "write true and false in lower case"),
    (r"=[\s\[]*[A-Za-z]", "text needs quotes"),
)


def read_text(path: Path) -> str:
    """UTF-8, UTF-16 or Windows-1252, with any line ends."""
    data = path.read_bytes()
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encoding = "utf-16"
    elif b"\0" in data[:4]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    else:
        encoding = "utf-8-sig"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        text = data.decode("cp1252", errors="replace")
    return re.sub(r"\r+\n?", "\n", text)


def explain_invalid(error: ValidationError) -> str:
    first = error.errors()[0]
    key = "".join(f"[{part + 1}]" if isinstance(part, int) else f".{part}" for part in first["loc"]).lstrip(".")
    key = re.sub(r"^(matrix\.(?!exclude)\w+|modes)\[\d+\]", r"\1", key)
    if first["type"] in _WANTED:
        return f"{key} {_WANTED[first['type']]}"
    return ": ".join(filter(None, [key, first["msg"].removeprefix("Value error, ")]))


def _parse(path: Path) -> dict[str, Any]:
    try:
        text = read_text(path)
    except FileNotFoundError:
        raise Problem(f"{path} does not exist; `tfmatrix init` writes a matrix to start from") from None
    except OSError as error:
        raise Problem(f"{path}: {error.strerror}; name a matrix file") from None
    try:
        return tomli.loads(text)
    except tomli.TOMLDecodeError as error:
        number = re.search(r"line (\d+)", str(error))
        line = text.split("\n")[int(number[1]) - 1].strip() if number else ""
        hint = next((hint for pattern, hint in _TOML_HINTS if re.search(pattern, line)), "mend the TOML there")
        raise Problem(f"{path}: {error}{f' in `{line[:80]}`' if line else ''}; {hint}") from None


def read_config(path: Path) -> Config:
    try:
        return Config.model_validate(_parse(path))
    except ValidationError as error:
        raise Problem(f"{path}: {explain_invalid(error)}") from None
