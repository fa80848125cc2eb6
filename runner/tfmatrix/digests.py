"""SHA-256 names for bytes, files and plain data."""

import hashlib
import json
from pathlib import Path

_BLOCK_BYTES = 1 << 20


def of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def of_data(*data: object) -> str:
    """Names any values that JSON can hold. The order of a dict's keys does not matter."""
    text = json.dumps(data, sort_keys=True)
    return of_bytes(text.encode())


def of_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            digest.update(block)
    return digest.hexdigest()
