"""Talk to a worker in a pod of its own. The first write waits until the pod runs."""

import contextlib
import threading
import time
from collections.abc import Sequence

from tfmatrix.backends.clusters import pods
from tfmatrix.backends.clusters.kubectl import Kubectl
from tfmatrix.backends.clusters.pods import Pod
from tfmatrix.backends.pipes import PipeChannel
from tfmatrix.backends.runtime import Ending
from tfmatrix.errors import NotRun

_SECONDS_BETWEEN_LOOKS = 0.5
_SECONDS_BETWEEN_LOOKS_AT_RUNNING_POD = 10
_SECONDS_BETWEEN_TRIES_AT_QUOTA = 3
_SECONDS_FOR_THE_IMAGE = 60  # a registry may fail once or twice
_SECONDS_FOR_THE_LAST_STATUS = 10


class Listing:
    """The statuses of a run's pods. One call of kubectl serves all who ask at about the same time."""

    def __init__(self, kubectl: Kubectl, run_id: str) -> None:
        self.kubectl = kubectl
        self.selector = f"{pods.RUN_LABEL}={run_id}"
        self.over_quota: dict[str, str] = {}  # the cluster's words, by the name of the pod that it would not take
        self._lock = threading.Lock()
        self._taken_at = float("-inf")
        self._pods: dict[str, Pod] = {}

    def not_older_than(self, moment: float) -> dict[str, Pod]:
        with self._lock:
            if self._taken_at < moment:
                began = time.monotonic()
                self._pods = self.kubectl.pods(self.selector)
                self._taken_at = began
            return self._pods


class PodChannel:
    def __init__(self, listing: Listing, manifest: Pod, command: Sequence[str]) -> None:
        self._listing = listing
        self._kubectl = listing.kubectl
        self._manifest = manifest
        self._name = manifest["metadata"]["name"]
        self._command = command

        self._pipes: PipeChannel | None = None
        self._is_created = False
        self._is_closed = threading.Event()
        self._changing = threading.Lock()  # so that `close` misses nothing that is just being made
        self._end: tuple[Ending, str] | None = None

    def write(self, data: bytes) -> None:
        if self._pipes is None:
            try:
                self._create()
                self._wait_until_running()
                self._enter()
            except NotRun as refusal:
                self._end = (Ending.REFUSED, str(refusal))
                raise EOFError from None
        assert self._pipes
        self._pipes.write(data)

    def read(self, size: int) -> bytes:
        return self._pipes.read(size) if self._pipes else b""

    def _pause(self, seconds: float) -> None:
        if self._is_closed.wait(seconds):
            raise EOFError

    def _create(self) -> None:
        """A full quota is a queue like any other."""
        try:
            while not self._try_to_create():
                self._pause(_SECONDS_BETWEEN_TRIES_AT_QUOTA)
        finally:
            self._listing.over_quota.pop(self._name, None)

    def _try_to_create(self) -> bool:
        with self._changing:
            self._pause(0)
            try:
                self._kubectl.create(self._manifest)
            except NotRun as refusal:
                _, is_over_quota, amounts = str(refusal).partition("exceeded quota")
                if not is_over_quota:
                    raise
                self._listing.over_quota[self._name] = is_over_quota + amounts
                return False
            self._is_created = True
            return True

    def _wait_until_running(self) -> None:
        without_image_since = None
        while True:
            asked_at = time.monotonic()
            self._pause(_SECONDS_BETWEEN_LOOKS)
            pod = self._listing.not_older_than(asked_at).get(self._name)

            if pod is None or pods.why_taken_away(pod):
                self._end = (Ending.LOST, pods.why_taken_away(pod))
                raise EOFError
            if pods.phase(pod) == "Running":
                return
            if pods.will_never_start(pod) or pods.phase(pod) != "Pending":
                raise NotRun(f"its pod did not start: {pods.why_waiting(pod) or pods.how_it_ended(pod)}")
            if pods.lacks_its_image(pod):
                without_image_since = without_image_since or asked_at
                if asked_at - without_image_since > _SECONDS_FOR_THE_IMAGE:
                    raise NotRun(f"its node cannot pull the image: {pods.why_waiting(pod)}")

    def _enter(self) -> None:
        command = self._kubectl.command("exec", "--stdin", self._name, f"--container={pods.CONTAINER}", "--")
        with self._changing:
            self._pause(0)
            self._pipes = PipeChannel([*command, *self._command], env=self._kubectl.variables())
        threading.Thread(target=self._watch_node, args=(self._pipes,), daemon=True).start()

    def _watch_node(self, pipes: PipeChannel) -> None:
        """A stream to a node that has gone silent would stay open for hours."""
        while not self._is_closed.wait(_SECONDS_BETWEEN_LOOKS_AT_RUNNING_POD):
            with contextlib.suppress(NotRun):
                recent = time.monotonic() - _SECONDS_BETWEEN_LOOKS_AT_RUNNING_POD
                pod = self._listing.not_older_than(recent).get(self._name)
                if pod is None or pods.has_lost_its_node(pod):
                    self._end = (Ending.LOST, pods.why_taken_away(pod) or "its node was lost")
                    pipes.close()
                    return

    def _how_it_ended(self) -> tuple[Ending, str]:
        """kubectl has the same words for a deleted pod and for one out of memory, so the pod's status is asked."""
        words = self._pipes.exit_reason() if self._pipes else "it was withdrawn"
        if "forbidden" in words.lower():
            return Ending.REFUSED, words

        deadline = time.monotonic() + _SECONDS_FOR_THE_LAST_STATUS
        with contextlib.suppress(NotRun, EOFError):
            while time.monotonic() < deadline:
                pod = self._listing.not_older_than(time.monotonic()).get(self._name)
                if pod is None or pods.why_taken_away(pod):
                    return Ending.LOST, pods.why_taken_away(pod)
                if pods.ran_out_of_memory(pod):
                    return Ending.OUT_OF_MEMORY, "its pod ran out of memory"
                if pods.phase(pod) != "Running":
                    break
                self._pause(_SECONDS_BETWEEN_LOOKS)
        return Ending.LOST, words

    def _known_end(self) -> tuple[Ending, str]:
        self._end = self._end or self._how_it_ended()
        return self._end

    def ending(self) -> Ending:
        ending, _ = self._known_end()
        return ending

    def exit_reason(self) -> str:
        _, words = self._known_end()
        return words

    def withdraw(self) -> None:
        self.close()

    def close(self) -> None:
        self._is_closed.set()
        with self._changing:
            if self._pipes:
                self._pipes.withdraw()
            if self._is_created:
                self._is_created = False
                with contextlib.suppress(NotRun):  # the end of the run tries again
                    self._kubectl.delete(self._name)
