"""Hundreds of workers in one process, for the benchmark of scale. Each arm takes a second, and computes nothing.

Run with a socket's path, this serves a worker on each connection. When its input ends, it prints what it saw.
"""

import asyncio
import contextlib
import dataclasses
import hashlib
import io
import json
import socket
import struct
import sys
import time

import numpy as np
from tfmatrix.backends.runtime import Ending
from tfmatrix.worker.recording.recorder import Recorder
from tfmatrix.worker.shared import machine, messages, scheme, wire

SECONDS_FOR_A_START = 0.3  # as measured on the tests' own Slurm
SECONDS_FOR_AN_ARM = 1.0


class SocketChannel:
    """The controller's end."""

    def __init__(self, address):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(address)
        self._reader = self._socket.makefile("rb")
        self.write = self._socket.sendall
        self.read = self._reader.read1

    def close(self):
        with contextlib.suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)

    withdraw = close

    def exit_reason(self):
        return "the simulation has ended"

    def ending(self):
        return Ending.REFUSED


def recording_of_small_step():
    blobs = {}

    def keep(data, digest=""):
        digest = hashlib.sha256(data).hexdigest()
        blobs[digest] = bytes(data)
        return digest

    recorder = Recorder(keep)
    for nudge in (0, 0, *scheme.NUDGES):
        values = scheme.nudge(np.linspace(0.1, 1.3, 32, dtype=np.float32), nudge, 1024)
        recorder.add({"loss": values.sum(), "logits": values, "grads/kernel": values**2, "grads/bias": values[:4]})
    recording = messages.Recording(**recorder.finish())
    return recording, blobs[recording.values]


class Simulation:
    def __init__(self):
        self.seen = dict.fromkeys(["arms", "busy", "held", "span", "started", "most"], 0)
        self._first_start = None
        self._alive = 0
        self._machine = machine.describe()
        self._recording, self._sketches = recording_of_small_step()

    async def serve(self, reader, writer):
        began = time.monotonic()
        self._first_start = self._first_start or began
        self._alive += 1
        self.seen["started"] += 1
        self.seen["most"] = max(self.seen["most"], self._alive)
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            await self._be_worker(reader, writer)

        self._alive -= 1
        self.seen["held"] += time.monotonic() - began
        self.seen["span"] = time.monotonic() - self._first_start
        writer.close()

    async def _be_worker(self, reader, writer):
        await reader.readexactly(int(await reader.readexactly(10)))
        await asyncio.sleep(SECONDS_FOR_A_START)
        writer.write(wire.GREETING)
        wire.send(writer.write, self._machine)
        while True:
            header = await reader.readexactly(12)
            rest = await reader.readexactly(sum(struct.unpack(">IQ", header)))
            message, _ = wire.receive(io.BytesIO(header + rest).read)
            if isinstance(message, messages.StartJob):
                said = bytearray()
                await self._answer(message, said.extend)
                writer.write(said)

    async def _answer(self, order, write):
        task = order.request.task
        if isinstance(task, messages.Probe):
            result = messages.Observation({})
        elif isinstance(task, messages.Describe):
            result = messages.CaseFacts()
        elif isinstance(task, messages.Freeze):
            fixture = messages.FixtureSpec(scheme.SCHEME, {}, {}, nudge=1024, movable=True, still=[], keras=False)
            result = messages.Frozen(fixture, is_measured=True)
        else:
            await asyncio.sleep(SECONDS_FOR_AN_ARM)
            self.seen["arms"] += 1
            self.seen["busy"] += SECONDS_FOR_AN_ARM
            sketches = self._sketches + struct.pack("<d", self.seen["arms"])  # so that each arm's have to be stored
            result = dataclasses.replace(self._recording, values=hashlib.sha256(sketches).hexdigest())
            wire.send(write, messages.Blob(result.values, order.job), sketches)
        wire.send(write, messages.Answer(order.job, result, seconds=SECONDS_FOR_AN_ARM))


async def main(address):
    simulation = Simulation()
    async with await asyncio.start_unix_server(simulation.serve, address, backlog=1024):
        await asyncio.to_thread(sys.stdin.read)
    print(json.dumps(simulation.seen))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1]))
