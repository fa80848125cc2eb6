"""Run the command in a fork of a process that has imported it already, which takes a third of the time."""

import itertools
import multiprocessing.forkserver
import os
import sys
import tempfile
from pathlib import Path
from unittest import mock

from stub_backend import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload([__name__, "stub_backend.warm"])


def _start_fork_server():
    """It does not inherit `sys.path`, and would silently preload nothing. Nor does it need numpy's threads."""
    with mock.patch.dict(os.environ, PYTHONPATH=os.pathsep.join(sys.path), OPENBLAS_NUM_THREADS="1"):
        multiprocessing.forkserver.ensure_running()


def _signal_before_change(how, moment, folder):
    """Send this process a signal just before its `moment`th change to a file in `folder`."""
    changes = itertools.count(1)

    def watch(event, details):
        if event in ("os.rename", "os.link"):
            path = details[1]
        elif event == "os.remove" or (event == "open" and details[2] & os.O_CREAT):
            path = details[0]
        else:
            return
        if os.path.abspath(str(path)).startswith(str(folder)) and next(changes) == moment:
            os.kill(os.getpid(), how)

    sys.addaudithook(watch)


def _be_the_command(words, cwd, env, logs, signal_at):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    for descriptor, path in enumerate(logs, 1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    if signal_at:
        _signal_before_change(*signal_at)

    sys.argv = ["tfmatrix", *words]
    sys.exit(main())


class ForkedCommand:
    """Has as much of `subprocess.Popen` as the tests use. `signal_at` is a signal, a moment and a folder."""

    def __init__(self, words, cwd, env, signal_at=None):
        self._folder = tempfile.TemporaryDirectory()
        self._logs = [Path(self._folder.name, name) for name in ("stdout", "stderr")]
        for log in self._logs:
            log.touch()

        _start_fork_server()
        self._process = _FORKS.Process(target=_be_the_command, args=(words, cwd, env, self._logs, signal_at))
        self._process.start()
        self.pid = self._process.pid

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def kill(self):
        self._process.kill()

    def communicate(self, timeout=None):
        self._process.join(timeout)
        assert self.returncode is not None, "the command did not end in time"
        with self._folder:
            return [log.read_text() for log in self._logs]
