"""Messages as bytes: two lengths, the message as JSON, and an optional payload."""

from __future__ import annotations

import dataclasses
import json
import struct
from typing import Any, Callable

from . import messages

# A login script may print before the worker starts, so the controller skips all up to this.
GREETING = b"\n<tfmatrix worker>\n"

_LENGTHS = struct.Struct(">IQ")
_LARGEST_READ = 1 << 20
_SIMPLE_TYPES = frozenset([str, int, float, bool, type(None)])


def to_plain(value: Any) -> Any:
    """Turn a message into what JSON can hold.

    Each record becomes {its type: its fields}. A dict is wrapped in the same way, so that no key that a user chose can
    be taken for a type.
    """
    if type(value) in _SIMPLE_TYPES:  # most values are
        return value
    if isinstance(value, (list, tuple)):
        return [to_plain(item) for item in value]
    if isinstance(value, dict):
        return {"dict": {key: to_plain(item) for key, item in value.items()}}
    if isinstance(value, messages.Cause):
        return {"Cause": value.value}
    if dataclasses.is_dataclass(value):
        return {type(value).__name__: {name: to_plain(item) for name, item in vars(value).items()}}
    return value


def from_plain(value: Any) -> Any:
    """Undo `to_plain`. It makes no objects but those of `messages`, and raises ValueError for anything else."""
    if type(value) in _SIMPLE_TYPES:
        return value
    if isinstance(value, list):
        return [from_plain(item) for item in value]

    ((type_name, content),) = value.items()
    if type_name == "Cause":
        return messages.Cause(content)
    if not isinstance(content, dict):
        raise ValueError(f"{type_name} has no fields")

    fields = {name: from_plain(item) for name, item in content.items()}
    if type_name == "dict":
        return fields
    message_type: Any = getattr(messages, type_name, None)
    if not isinstance(message_type, type) or not dataclasses.is_dataclass(message_type):
        raise ValueError(f"{type_name} is not a message")
    try:
        return message_type(**fields)
    except TypeError as error:
        raise ValueError(str(error)) from None


def encode(message: object) -> bytes:
    return json.dumps(to_plain(message)).encode()


def decode(data: bytes) -> Any:
    return from_plain(json.loads(data))


def send(write: Callable[[bytes], object], message: object, payload: bytes = b"") -> None:
    encoded = encode(message)
    write(_LENGTHS.pack(len(encoded), len(payload)) + encoded)
    if payload:
        write(payload)


def take(read: Callable[[int], bytes], size: int) -> bytes:
    """Read exactly `size` bytes, or raise EOFError."""
    parts = []
    while size:
        part = read(min(size, _LARGEST_READ))
        if not part:
            raise EOFError
        parts.append(part)
        size -= len(part)
    return b"".join(parts)


def receive(read: Callable[[int], bytes]) -> tuple[object, bytes]:
    """Read one message and its payload."""
    message_size, payload_size = _LENGTHS.unpack(take(read, _LENGTHS.size))
    message = decode(take(read, message_size))
    return message, take(read, payload_size)
