"""The controller's end of the conversation with one worker."""

import contextlib
import functools
import io
import itertools
import re
import threading
import zipfile
from collections.abc import Iterable
from concurrent.futures import Future

from tfmatrix import digests, shipped
from tfmatrix.backends.runtime import Channel
from tfmatrix.errors import NotRun, NotStored
from tfmatrix.store.content import ContentStore
from tfmatrix.worker.shared import wire

_LOST = (EOFError, OSError, ValueError, KeyError)


@functools.cache
def worker_code() -> bytes:
    """The worker as a zip, with the same bytes for the same source."""
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path in sorted((shipped.PACKAGE / "worker").rglob("*.py")):
            archive.writestr(
                zipfile.ZipInfo(f"tfmatrix_worker/{path.relative_to(shipped.PACKAGE / 'worker')}"), path.read_bytes()
            )
    return packed.getvalue()


@functools.cache
def worker_digest() -> str:
    return digests.of_bytes(worker_code())


class Connection:
    def __init__(self, channel: Channel, store: ContentStore) -> None:
        self._channel, self._content = channel, store
        self._writing, self._state = threading.Lock(), threading.Lock()
        self._numbers = itertools.count()
        self._sent: set[str] = set()
        self._waiting: dict[int, Future[wire.Json]] = {}
        self._unstored: dict[int, NotRun] = {}
        self.ended = ""

    def greet(self) -> wire.Json:
        """Send the worker its code. Returns what it says of its machine."""
        try:
            self._channel.write(b"%010d" % len(worker_code()) + worker_code())
            heard = b""
            while heard != wire.GREETING:
                heard = (heard + wire.take(self._channel.read, 1))[-len(wire.GREETING) :]
            machine = wire.receive(self._channel.read)[0]
        except _LOST:
            self.ended = f"the worker did not start: {self._channel.exit_reason()}"
            self._channel.close()
            raise NotRun(self.ended) from None
        threading.Thread(target=self._listen, daemon=True).start()
        return machine

    def _store(self, job: int, digest: str, data: bytes) -> None:
        if not re.fullmatch("[0-9a-f]{64}", digest):
            raise ValueError(digest)
        try:
            self._content.put_blob(data, digest)
        except OSError as error:
            self._unstored[job] = NotStored("evidence", error)

    def _listen(self) -> None:
        with contextlib.suppress(*_LOST):
            while True:
                message, payload = wire.receive(self._channel.read)
                job = message["job"]
                if "blob" in message:
                    self._store(job, message["blob"], payload)
                elif job in self._unstored:
                    self._waiting.pop(job).set_exception(self._unstored.pop(job))
                else:
                    self._waiting.pop(job).set_result(message["result"])
        reason = self.ended or f"the worker was lost: {self._channel.exit_reason()}"
        with self._state:
            self.ended = reason
            for waiting in self._waiting.values():
                waiting.set_exception(NotRun(reason))

    def perform(self, request: wire.Json, blobs: Iterable[str]) -> wire.Json:
        """Run one job, having sent the blobs that this worker lacks. The blobs that it makes go on the shelf."""
        answer: Future[wire.Json] = Future()
        with self._writing:
            with self._state:
                if self.ended:
                    raise NotRun(self.ended)
                number = next(self._numbers)
                self._waiting[number] = answer
            with contextlib.suppress(*_LOST):  # the listener learns why
                for digest in sorted(set(blobs) - self._sent):
                    wire.send(self._channel.write, {"blob": digest}, self._content.blob(digest))
                    self._sent.add(digest)
                wire.send(self._channel.write, {"job": number, "request": request})
        return answer.result()

    def close(self, reason: str = "the worker was closed") -> None:
        self.ended = self.ended or reason
        self._channel.close()
