"""Start real servers on loopback, each for the length of a block."""

import contextlib
import functools
import http.server
import os
import socket
import subprocess
import threading
from dataclasses import dataclass
from pathlib import Path

from support import program, wait_for


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


@contextlib.contextmanager
def serving(command, port):
    """Run a server during the block, which starts once the port is open."""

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
    """Run an image registry, and yield its address."""
    port = free_port()
    config = folder / "registry.yml"
    config.write_text(
        f"version: 0.1\nstorage: {{filesystem: {{rootdirectory: {folder}/registry}}}}\n"
        f"http: {{addr: '127.0.0.1:{port}'}}\n"
    )
    with serving([program("docker-registry"), "serve", config], port):
        yield f"127.0.0.1:{port}"


@dataclass(frozen=True)
class WebServer:
    address: str
    requests: list[str]  # the path of each


@contextlib.contextmanager
def web(folder):
    """Serve the files of a folder. /cut promises more bytes than it sends."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            if self.path == "/cut":
                self.wfile.write(b"HTTP/1.0 200 OK\r\nContent-Length: 100\r\n\r\nhalf")
            else:
                super().do_GET()

        def log_message(self, *_):
            pass

    folder.mkdir(exist_ok=True)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield WebServer(f"http://127.0.0.1:{server.server_port}", requests)
        finally:
            server.shutdown()


@dataclass(frozen=True)
class SshServer:
    process: subprocess.Popen
    variables: dict[str, str]  # under these, `ssh` uses the test's own config
    cache: Path  # the remote user's cache folder


@contextlib.contextmanager
def sshd(folder):
    """Run an SSH server. `ssh remote` reaches it, `ssh stranger` does not know its key, and `ssh down` is refused."""
    port = free_port()
    for key in ("host", "user"):
        subprocess.run([program("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    server_config = _configure_server(folder, port)
    variables = _configure_client(folder, port)

    if os.geteuid() == 0:
        os.makedirs("/run/sshd", exist_ok=True)
    with serving([program("sshd"), "-D", "-f", server_config], port) as process:
        yield SshServer(process, variables, cache=folder / "cache")


def _configure_server(folder, port):
    config = folder / "sshd_config"
    config.write_text(
        f"ListenAddress 127.0.0.1:{port}\n"
        f"HostKey {folder}/host\n"
        f"AuthorizedKeysFile {folder}/user.pub\n"
        "StrictModes no\n"
        "PidFile none\n"
        "PasswordAuthentication no\n"
        f"SetEnv XDG_CACHE_HOME={folder}/cache TF_LEAK=1\n"
        "UsePAM yes\n"
    )
    return config


def _configure_client(folder, port):
    host_key = (folder / "host.pub").read_text()
    (folder / "known_hosts").write_text(f"[127.0.0.1]:{port} {host_key}")
    (folder / "config").write_text(
        "Host remote\n"
        f" UserKnownHostsFile {folder}/known_hosts\n"
        " RemoteCommand tmux attach\n"  # as people have it for their own logins
        "Host down\n"
        f" Port {free_port()}\n"
        "Host *\n"
        " HostName 127.0.0.1\n"
        f" Port {port}\n"
        f" IdentityFile {folder}/user\n"
        f" UserKnownHostsFile {folder}/none\n"
    )

    # ssh finds ~/.ssh/config by the password file, not by HOME, so the test's config comes in by a wrapper.
    wrapper = folder / "bin/ssh"
    wrapper.parent.mkdir()
    wrapper.write_text(f'#!/bin/sh\nexec {program("ssh")} -F {folder}/config "$@"\n')
    wrapper.chmod(0o755)
    return {"PATH": f"{wrapper.parent}:{os.environ['PATH']}"}
