"""Run workers natively on another machine, through the system's ssh and the user's own SSH config."""

import contextlib
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tfmatrix.backends import tarballs
from tfmatrix.backends.backend import Backend, Finding
from tfmatrix.backends.pipes import PipeChannel, last_line
from tfmatrix.backends.runtime import PYTHON_ARGUMENTS, Runtime
from tfmatrix.environments import pythons
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.install import SITE, install
from tfmatrix.environments.locks import Lock
from tfmatrix.errors import NotRun
from tfmatrix.plan.schema import Config, Host
from tfmatrix.worker.shared.machine import ARCHITECTURES

_PROGRAM = "ssh"
# Nothing here touches host-key checks: in batch mode an unknown key is refused.
_OPTIONS = (
    "BatchMode=yes",
    "ConnectTimeout=20",
    "ServerAliveInterval=10",
    "ServerAliveCountMax=6",
    "RemoteCommand=none",  # ssh refuses a command for a host whose config has one of its own
)
_UNREACHABLE = 255  # the exit status of ssh itself; any other is the remote command's

# The scripts use POSIX sh only, since they run on macOS too. This one sets $c to the host's cache, and goes there.
_ENTER_CACHE = (
    'case $(uname -s) in Darwin) c="$HOME/Library/Caches";; *) c="$HOME/.cache";; esac; '
    'c="${XDG_CACHE_HOME:-$c}/tfmatrix/remote"; '
    'mkdir -p "$c/tmp" && cd "$c" || exit; '
)


def command(destination: str, remote_command: str) -> list[str]:
    """Build the command line that runs a command on a host, with no prompts."""
    words = [_PROGRAM, "-T"]
    for option in _OPTIONS:
        words += ["-o", option]
    return [*words, "--", destination, remote_command]


def _command_in_cache(destination: str, script: str) -> list[str]:
    return command(destination, f"sh -c {shlex.quote(_ENTER_CACHE + script)}")


@dataclass(frozen=True)
class _Survey:
    platform: str
    cached: list[str]  # the names that the host's cache holds


class SshBackend(Backend):
    def __init__(self, context: BuildContext) -> None:
        self._context = context

    def prepare(self, lock: Lock, host: Host | None, config: Config) -> Runtime:
        assert host and host.ssh
        destination = host.ssh
        wanted = lock.environment

        survey = self._survey(destination)
        if survey.platform != wanted.platform:
            advice = f'set platform = "{survey.platform}" in its [hosts] table'
            raise NotRun(f"the host is {survey.platform}, not {wanted.platform}; {advice}")

        python = pythons.fetch(wanted.python, wanted.platform, self._context)
        python_name = f"python-{python.build}"
        if python_name not in survey.cached:
            self._send(destination, python_name, python.folder)

        packages_name = f"packages-{lock.digest[:24]}"
        if packages_name not in survey.cached:
            self._send(destination, packages_name, install(lock, self._context).parent)

        def launch(variables: dict[str, str]) -> PipeChannel:
            given = shlex.join(f"{name}={value}" for name, value in variables.items())
            own = f'TFMATRIX_SITE="$c/{packages_name}/{SITE}" TMPDIR="$c/tmp"'
            script = f'exec env -i {given} {own} "$c/{python_name}/bin/python3" {shlex.join(PYTHON_ARGUMENTS)}'
            return PipeChannel(_command_in_cache(destination, script))

        return Runtime(identity={"python": python.build}, launch=launch, is_remote=True)

    def check(self) -> Iterator[Finding]:
        if shutil.which(_PROGRAM):
            yield Finding(_PROGRAM, "found")
        else:
            yield Finding(_PROGRAM, "not found; other hosts need OpenSSH's client")

    def check_host(self, host: Host) -> str:
        assert host.ssh
        return self._survey(host.ssh).platform

    def _survey(self, destination: str) -> _Survey:
        lines = self._run(destination, 'ls; echo "platform $(uname -s -m)"')

        # The line is marked, since the user's shell may print lines of its own.
        marked = [line for line in lines if line.startswith("platform ")]
        _, system, machine = marked[-1].split()
        if system == "Darwin":
            system = "macos"
        return _Survey(platform=f"{system.lower()}/{ARCHITECTURES.get(machine, machine)}", cached=lines)

    def _send(self, destination: str, name: str, folder: Path) -> None:
        """Unpack a folder beside its target and rename it, so that a cut connection leaves nothing that looks whole."""
        script = (
            'find tmp -maxdepth 1 -name "send.*" -mtime +0 -exec rm -rf {} +; '
            "t=$(mktemp -d tmp/send.XXXXXX) || exit; "
            f'tar -xf - -C "$t" && test -e "$t/end" && {{ test -d {name} || mv "$t/{name}" . ; }}; '
            's=$?; rm -rf "$t"; exit $s'
        )
        # Any small file will do as "end". It comes last, so its arrival shows that the archive is complete.
        archive = tarballs.stream({name: folder, "end": Path(__file__)})
        with self._context.progress.doing(f"sending {name} to {destination}"):
            self._run(destination, script, stdin=archive)

    def _run(self, destination: str, script: str, stdin: Iterable[bytes] = ()) -> list[str]:
        """Run a script in the host's cache folder, and return the lines that it prints."""
        words = _command_in_cache(destination, script)
        pipe = subprocess.PIPE
        try:
            with self._context.children.running(words, stdin=pipe, stdout=pipe, stderr=pipe) as process:
                assert process.stdin
                with contextlib.suppress(BrokenPipeError):
                    process.stdin.writelines(stdin)
                output, errors = process.communicate()
        except FileNotFoundError:
            raise NotRun("there is no ssh on this machine; install OpenSSH's client") from None

        if process.returncode == _UNREACHABLE:
            raise NotRun(f"the host could not be reached: {last_line(errors)}; mend that and run again")
        if process.returncode != 0:
            raise NotRun(f"the host could not be set up: {last_line(errors)}; mend that and run again")
        return output.decode(errors="replace").splitlines()
