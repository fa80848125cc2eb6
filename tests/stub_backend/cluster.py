"""A scheduler for the stub backend, which takes the place of Slurm. Its nodes have the CPUs of STUB_NODES, in turn.

Each worker's start and end are written to the file STUB_LEDGER.
"""

import itertools
import os

from tfmatrix.backends.backend import Backend
from tfmatrix.backends.runtime import Cluster, Runtime
from tfmatrix.backends.table import BackendEntry

from stub_backend import StubBackend
from stub_backend.simulation import SocketChannel


def _write(word):
    with open(os.environ["STUB_LEDGER"], "a") as ledger:
        ledger.write(f"{word}\n")


class _Counted:
    def __init__(self, channel):
        self._channel = channel
        self._is_open = True
        _write("start")

    def __getattr__(self, name):
        return getattr(self._channel, name)

    def close(self):
        self._channel.close()
        if self._is_open:
            self._is_open = False
            _write("end")

    withdraw = close


class StubCluster(Cluster):
    noun = "job"

    def why_waiting(self):
        return ""

    def withdraw_all(self):
        pass


class StubScheduler(StubBackend):
    def __init__(self, context):
        super().__init__(context)
        self._cpus = itertools.cycle(os.environ["STUB_NODES"].split())

    def prepare(self, lock, host, config):
        on_this_machine = super().prepare(lock, host, config)

        def launch(variables):
            cpu = next(self._cpus)
            return _Counted(on_this_machine.launch({**variables, "TFMATRIX_EMULATOR": cpu, "STUB_CPU": cpu}))

        return Runtime(identity={}, launch=launch)

    def cluster(self, name, host):
        return StubCluster()


class SimulatedScheduler(Backend):
    """Its workers are those of the simulation that listens at STUB_SIMULATION."""

    def __init__(self, context):
        pass

    def prepare(self, lock, host, config):
        return Runtime(identity={}, launch=lambda variables: SocketChannel(os.environ["STUB_SIMULATION"]))

    def cluster(self, name, host):
        return StubCluster()


def _open(context):
    scheduler = SimulatedScheduler if "STUB_SIMULATION" in os.environ else StubScheduler
    return scheduler(context)


SCHEDULER = BackendEntry(name="slurm", open=_open, host_key="slurm", is_choice=False, has_scheduler=True)
