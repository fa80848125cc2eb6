"""Run each worker in a pod, from the image that Docker would run. This machine's engine builds and pushes it."""

import collections
import contextlib
import dataclasses
import functools
import itertools
import shutil
import threading
import time
from collections.abc import Iterator

from tfmatrix.backends.backend import Backend, Finding
from tfmatrix.backends.clusters import pods, receipts
from tfmatrix.backends.clusters.kubectl import Kubectl
from tfmatrix.backends.clusters.pod_channel import Listing, PodChannel
from tfmatrix.backends.docker import images, registries
from tfmatrix.backends.docker.engine import Engine
from tfmatrix.backends.runtime import Cluster, Runtime
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.locks import Lock
from tfmatrix.errors import NotRun
from tfmatrix.plan.schema import Config, Host, KubernetesTable
from tfmatrix.worker.shared.machine import this_platform

_NAME = "kubernetes"
# All that we ask of the cluster. docs/clusters.md has the same as a role.
_PERMISSIONS = ("create pods", "list pods", "watch pods", "get pods", "delete pods", "create pods --subresource=exec")


class _Kubernetes(Cluster):
    noun = "pod"

    def __init__(self, listing: Listing, receipt: receipts.Receipt) -> None:
        self._listing = listing
        self._receipt = receipt

    def why_waiting(self) -> str:
        listed = self._listing.not_older_than(time.monotonic() - 1).values()
        reasons = collections.Counter(self._listing.over_quota.values())
        reasons.update(pods.why_waiting(pod) for pod in listed if pods.phase(pod) == "Pending")
        return next((reason for reason, _ in reasons.most_common() if reason), "")

    def withdraw_all(self) -> None:
        self._listing.kubectl.delete(f"--selector={self._listing.selector}")
        self._receipt.tear_up()


class KubernetesBackend(Backend):
    def __init__(self, context: BuildContext) -> None:
        self._context = context
        self._numbers = itertools.count(1)
        self._listings: dict[tuple[str | None, str | None], Listing] = {}  # by context and namespace
        self._lock = threading.Lock()

    def _listing(self, table: KubernetesTable) -> Listing:
        with self._lock:
            place = (table.context, table.namespace)
            if place not in self._listings:
                self._listings[place] = Listing(Kubectl.for_table(table), self._context.cache.run_id)
            return self._listings[place]

    @functools.cached_property
    def _engine(self) -> Engine:
        try:
            return Engine()
        except NotRun as reason:
            raise NotRun(f"{reason}, and the pods' image is built with Docker on this machine") from None

    def prepare(self, lock: Lock, host: Host | None, config: Config) -> Runtime:
        assert host and host.kubernetes
        table = host.kubernetes
        listing = self._listing(table)
        listing.not_older_than(0)  # a cluster that is out of reach is found before the long build

        image = images.for_cluster(lock, self._engine, config.base, self._context)
        by_digest = registries.push(self._engine, image.tag, table.registry, self._context.progress)
        run_id = self._context.cache.run_id

        def launch(variables: dict[str, str]) -> PodChannel:
            name = f"tfmatrix-{run_id}-{next(self._numbers)}"
            manifest = pods.manifest(name, run_id, by_digest, image.python, lock.environment.platform, table)
            return PodChannel(listing, manifest, pods.worker_command(image.python, variables | image.variables))

        return Runtime(identity=image.identity, launch=launch, is_container=True, is_remote=True)

    def cluster(self, name: str, host: Host) -> Cluster:
        assert host.kubernetes
        listing = self._listing(host.kubernetes)
        receipt = receipts.write(self._context.cache, _NAME, name, dataclasses.asdict(listing.kubectl))
        return _Kubernetes(listing, receipt)

    def check(self) -> Iterator[Finding]:
        if shutil.which("kubectl"):
            yield Finding("Kubernetes", "kubectl is there")

    def check_host(self, host: Host) -> str:
        """Try all that a run needs, short of building an image."""
        assert host.kubernetes
        table = host.kubernetes
        listing = self._listing(table)
        listing.kubectl.run("version", "--request-timeout=20s")

        lacking = [permission for permission in _PERMISSIONS if not _is_allowed(listing.kubectl, permission)]
        if lacking:
            raise NotRun(f"you may not: {', '.join(lacking)}; docs/clusters.md has the role that is needed")

        platform = host.platform_beside(this_platform())
        image = registries.repository_in(table.registry)
        listing.kubectl.create(
            pods.manifest("tfmatrix-trial", "trial", image, "python3", platform, table), "--dry-run=server"
        )
        registries.reach(self._engine, table.registry)
        return f"{platform}; the cluster takes its pods, and the registry answers; only a run shows if a node fits"

    def withdraw_leftovers(self) -> Iterator[str]:
        for receipt in receipts.of_dead_runs(self._context.cache, _NAME):
            try:
                _Kubernetes(Listing(Kubectl(**receipt.address), receipt.run_id), receipt).withdraw_all()
            except NotRun as reason:
                yield f"The pods of a killed run could not be deleted: {reason}"
            else:
                yield "Deleted the pods of a killed run."


def _is_allowed(kubectl: Kubectl, permission: str) -> bool:
    with contextlib.suppress(NotRun):  # it fails to say no
        kubectl.run("auth", "can-i", *permission.split())
        return True
    return False
