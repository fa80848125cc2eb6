"""SHA-256 names for bytes, files and plain data."""

import hashlib
import json
from pathlib import Path


def of_bytes(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def of_data(*data: object) -> str:
    return of_bytes(json.dumps(data, sort_keys=True).encode())


def of_file(path: Path) -> str:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.hexdigest()
