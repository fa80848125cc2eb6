"""The controller's end of the conversation with one worker."""

import contextlib
import itertools
import queue
import re
import threading
from collections.abc import Callable, Iterable

from tfmatrix.backends.runtime import Channel, Ending
from tfmatrix.errors import NotRun, NotStored
from tfmatrix.shipped import worker_code
from tfmatrix.store.content import ContentStore
from tfmatrix.worker.shared import wire
from tfmatrix.worker.shared.messages import (
    Answer,
    Blob,
    Cause,
    Delivery,
    Download,
    Limits,
    Machine,
    Request,
    StartJob,
    Stopping,
)

# What reading raises when the other end has gone away, or has said something that is not a message.
_LOST = (EOFError, OSError, ValueError, KeyError)
_DIGEST = re.compile("[0-9a-f]{64}")


class Connection:
    """Many threads may have a job under way at once. One further thread reads all that the worker says."""

    def __init__(self, channel: Channel, store: ContentStore) -> None:
        self.end_reason = ""  # empty as long as it works
        self.end_cause: Cause | None = None  # if the worker itself said why it stopped
        self.ending: Ending | None = None  # if it has ended without being told to

        self._channel = channel
        self._store = store
        self._has_started = False
        self._writing = threading.Lock()
        self._state = threading.Lock()
        self._job_numbers = itertools.count()
        self._sent_blobs: set[str] = set()
        self._waiting: dict[int, queue.SimpleQueue[Answer | Download | NotRun]] = {}  # what each job is to hear
        self._spoilt: dict[int, NotRun] = {}  # the jobs of which a blob could not be stored

    def greet(self) -> Machine:
        """Send the worker its code. Returns what it says of its machine."""
        try:
            self._channel.write(b"%010d" % len(worker_code()) + worker_code())
            self._skip_to_greeting()
            machine, _ = wire.receive(self._channel.read)
        except _LOST:
            machine = None

        if not isinstance(machine, Machine):
            if not self.end_reason:
                self.ending = self._channel.ending()
                self.close(f"the worker did not start: {self._channel.exit_reason()}")
            raise NotRun(self.end_reason)

        self._has_started = True
        threading.Thread(target=self._listen, daemon=True).start()
        return machine

    def _skip_to_greeting(self) -> None:
        heard = b""
        while heard != wire.GREETING:
            heard += wire.take(self._channel.read, 1)
            heard = heard[-len(wire.GREETING) :]

    def perform(
        self,
        request: Request,
        limits: Limits,
        blobs: Iterable[str],
        fetch: Callable[[Download], Delivery],
        wanted_tensors: list[str] | None = None,
    ) -> Answer:
        """Run one job, having sent those of `blobs` that this worker lacks. The blobs that it makes are stored."""
        with self._state:
            if self.end_reason:
                raise NotRun(self.end_reason)
            number = next(self._job_numbers)
            news = self._waiting[number] = queue.SimpleQueue()
        self._send(StartJob(number, request, limits, wanted_tensors), blobs)

        while isinstance(heard := news.get(), Download):
            delivery = fetch(heard)
            self._send(delivery, [delivery.blob] if delivery.blob else [])
        if isinstance(heard, NotRun):
            raise heard
        return heard

    def _send(self, message: object, blobs: Iterable[str]) -> None:
        with self._writing, contextlib.suppress(*_LOST):  # the listener learns why, and fails the job
            for digest in sorted(set(blobs) - self._sent_blobs):
                wire.send(self._channel.write, Blob(digest), self._store.blob(digest))
                self._sent_blobs.add(digest)
            wire.send(self._channel.write, message)

    def _listen(self) -> None:
        stopping = None
        with contextlib.suppress(*_LOST):
            stopping = self._read_until_stopping()

        if self.end_reason:  # we closed it
            reason = self.end_reason
        elif stopping:
            self.end_cause = stopping.failure.cause
            reason = f"the worker was lost: {stopping.failure.detail}"
        else:
            self.ending = self._channel.ending()
            reason = f"the worker was lost: {self._channel.exit_reason()}"

        with self._state:
            self.end_reason = reason
            for waiting in self._waiting.values():
                waiting.put(NotRun(reason))

    def _read_until_stopping(self) -> Stopping:
        while True:
            message, payload = wire.receive(self._channel.read)
            if isinstance(message, Stopping):
                return message
            if isinstance(message, Answer):
                self._waiting.pop(message.job).put(self._spoilt.pop(message.job, message))
            elif isinstance(message, Download):
                self._waiting[message.job].put(message)
            elif isinstance(message, Blob) and message.job is not None:
                self._keep_blob(message.job, message.digest, payload)
            else:
                raise ValueError("a worker does not send that")

    def _keep_blob(self, job: int, digest: str, data: bytes) -> None:
        if not _DIGEST.fullmatch(digest):  # it becomes the name of a file, and no evidence can refer to it
            return
        try:
            self._store.put_blob(data, digest)
        except OSError as error:
            self._spoilt[job] = NotStored("evidence", error)

    def retire(self, reason: str) -> None:
        """Have it take no further job."""
        self.end_reason = self.end_reason or reason

    def close(self, reason: str = "the worker was closed") -> None:
        self.retire(reason)
        if self._has_started:
            self._channel.close()
        else:
            self._channel.withdraw()
