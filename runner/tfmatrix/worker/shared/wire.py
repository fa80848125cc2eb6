"""Messages between controller and worker: a length, a JSON header, and an optional payload of raw bytes."""

from __future__ import annotations

import json
import struct
from typing import Any, Callable, Dict

Json = Dict[str, Any]

# A login script may print before the worker starts, so the controller skips all up to this.
GREETING = b"\n<tfmatrix worker>\n"


def send(write: Callable[[bytes], object], message: Json, payload: bytes = b"") -> None:
    header = json.dumps(message).encode()
    write(struct.pack(">IQ", len(header), len(payload)) + header)
    if payload:
        write(payload)


def take(read: Callable[[int], bytes], size: int) -> bytes:
    """Exactly `size` bytes, or EOFError."""
    parts = []
    while size:
        part = read(min(size, 1 << 20))
        if not part:
            raise EOFError
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def receive(read: Callable[[int], bytes]) -> tuple[Json, bytes]:
    header, payload = struct.unpack(">IQ", take(read, 12))
    return json.loads(take(read, header)), take(read, payload)
