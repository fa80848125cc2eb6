"""Real servers on loopback, each for the length of a block."""

import contextlib
import os
import socket
import subprocess

from support import program, wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def serving(command, port):
    def listens():
        assert process.poll() is None, f"{command[0]} ended"
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    try:
        wait_for(listens, 30)
        yield process
    finally:
        process.kill()
        process.wait()


@contextlib.contextmanager
def registry(folder):
    port, config = free_port(), folder / "registry.yml"
    config.write_text(
        f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {folder}/registry}}}}\n"
        f"http: {{addr: '127.0.0.1:{port}'}}\n"
    )
    with serving([program("docker-registry"), "serve", config], port):
        yield f"127.0.0.1:{port}"


@contextlib.contextmanager
def sshd(folder):
    """Yields the server and the variables under which `ssh lab` reaches it. `ssh stranger` does not know its key."""
    port = free_port()
    for key in ("host", "user"):
        subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host\nAuthorizedKeysFile {folder}/user.pub\nStrictModes no\n"
        f"PidFile none\nPasswordAuthentication no\nSetEnv XDG_CACHE_HOME={folder}/cache TF_LEAK=1\nUsePAM yes\n"
    )
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {(folder / 'host.pub').read_text()}")
    (folder / "config").write_text(
        f"Host lab\n UserKnownHostsFile {folder}/known_hosts\nHost down\n Port {free_port()}\n"
        f"Host *\n HostName 127.0.0.1\n Port {port}\n IdentityFile {folder}/user\n UserKnownHostsFile {folder}/none\n"
    )
    # ssh finds ~/.ssh/config by the password file, not by HOME, so the test's config comes in by a wrapper.
    (folder / "bin").mkdir()
    (folder / "bin/ssh").write_text(f'#!/bin/sh\nexec {program("ssh")} -F {folder}/config "$@"\n')
    (folder / "bin/ssh").chmod(0o755)
    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    with serving([program("sshd"), "-D", "-f", folder / "sshd_config"], port) as server:
        yield server, {"PATH": f"{folder}/bin:{os.environ['PATH']}"}
