"""The `ssh` backend: a native environment on another machine, through the system's ssh and the user's own config."""

import contextlib
import shlex
import subprocess
from collections.abc import Iterable
from pathlib import Path

from tfmatrix.backends import tarballs
from tfmatrix.backends.pipes import PipeChannel, last_line
from tfmatrix.backends.runtime import PYTHON_ARGUMENTS, Runtime
from tfmatrix.environments import pythons
from tfmatrix.environments.context import BuildContext
from tfmatrix.environments.install import install
from tfmatrix.environments.locks import Lock
from tfmatrix.errors import NotRun
from tfmatrix.worker.shared.machine import ARCHITECTURES

# Nothing here touches host-key checks: in batch mode an unknown key is refused.
_OPTIONS = ("BatchMode=yes", "ConnectTimeout=20", "ServerAliveInterval=10", "ServerAliveCountMax=6")
# POSIX sh only, since it runs on macOS too.
_ENTER = (
    'case $(uname -s) in Darwin) c="$HOME/Library/Caches";; *) c="$HOME/.cache";; esac; '
    'c="${XDG_CACHE_HOME:-$c}/tfmatrix/remote"; mkdir -p "$c/tmp" && cd "$c" || exit; '
)


def command(destination: str, words: str) -> list[str]:
    return ["ssh", "-T", *(word for option in _OPTIONS for word in ("-o", option)), "--", destination, words]


def _in_cache(destination: str, script: str) -> list[str]:
    return command(destination, f"sh -c {shlex.quote(_ENTER + script)}")


def _run(destination: str, script: str, context: BuildContext, data: Iterable[bytes] = ()) -> list[str]:
    pipe = subprocess.PIPE
    try:
        with context.children.running(_in_cache(destination, script), stdin=pipe, stdout=pipe, stderr=pipe) as process:
            assert process.stdin
            with contextlib.suppress(BrokenPipeError):
                process.stdin.writelines(data)
            out, errors = process.communicate()
    except FileNotFoundError:
        raise NotRun("there is no ssh on this machine; install OpenSSH's client") from None
    if process.returncode:
        what = "could not be reached" if process.returncode == 255 else "could not be set up"
        raise NotRun(f"the host {what}: {last_line(errors)}; mend that and run again")
    return out.decode(errors="replace").splitlines()


def _send(destination: str, name: str, folder: Path, context: BuildContext) -> None:
    """Unpack beside the target and rename, so that a cut connection leaves nothing that looks finished."""
    script = (
        'find tmp -maxdepth 1 -name "send.*" -mtime +0 -exec rm -rf {} +; t=$(mktemp -d tmp/send.XXXXXX) || exit; '
        f'tar -xf - -C "$t" && test -e "$t/end" && {{ test -d {name} || mv "$t/{name}" . ; }}; '
        's=$?; rm -rf "$t"; exit $s'
    )
    with context.progress.doing(f"sending {name} to {destination}"):
        _run(destination, script, context, tarballs.stream({name: folder, "end": Path(__file__)}))


def survey(destination: str, context: BuildContext) -> tuple[str, list[str]]:
    """The host's platform, and what its cache already holds."""
    listing = _run(destination, 'ls; echo "platform $(uname -s -m)"', context)
    system, machine = next(line for line in reversed(listing) if line.startswith("platform ")).split()[1:]
    return f"{'macos' if system == 'Darwin' else system.lower()}/{ARCHITECTURES.get(machine, machine)}", listing


def prepare(lock: Lock, destination: str, context: BuildContext) -> Runtime:
    wanted, (found, listing) = lock.environment, survey(destination, context)
    if found != wanted.platform:
        raise NotRun(f'the host is {found}, not {wanted.platform}; set platform = "{found}" in its [hosts] table')
    python = pythons.fetch(wanted.python, wanted.platform, context)
    python_name, site_name = f"python-{python.build}", f"packages-{lock.digest[:24]}"
    if python_name not in listing:
        _send(destination, python_name, python.folder, context)
    if site_name not in listing:
        _send(destination, site_name, install(lock, context).parent, context)

    def launch(variables: dict[str, str]) -> PipeChannel:
        given = shlex.join(f"{name}={value}" for name, value in variables.items())
        own = f'TFMATRIX_SITE="$c/{site_name}/site-packages" TMPDIR="$c/tmp"'
        script = f'exec env -i {given} {own} "$c/{python_name}/bin/python3" {shlex.join(PYTHON_ARGUMENTS)}'
        return PipeChannel(_in_cache(destination, script))

    return Runtime("ssh", {"python": python.build}, launch)
