"""Linux's calls for mounts, which Python's own library lacks."""

from __future__ import annotations

import ctypes
import os
import re
from pathlib import Path

_CLONE_NEWNS = 0x20000
_CLONE_NEWUSER = 0x10000000

_MS_RDONLY = 1
_MS_REMOUNT = 0x20
_MS_BIND = 0x1000
_MS_REC = 0x4000
_MS_PRIVATE = 0x40000
# nosuid, nodev and noexec. `statvfs` and `mount` use the same bits for these, and a user may not clear them.
_KEPT_FLAGS = 2 | 4 | 8


def _call(name: str, *arguments: object) -> None:
    if getattr(ctypes.CDLL(None, use_errno=True), name)(*arguments) != 0:
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))


def mount(source: str | Path, target: str | Path, kind: str = "", flags: int = 0, options: str = "") -> None:
    names = [os.fsencode(source), os.fsencode(target), kind.encode()]
    _call("mount", *names, ctypes.c_ulong(flags), options.encode())


def bind(source: str | Path, target: str | Path, with_mounts_below: bool = False) -> None:
    mount(source, target, flags=(_MS_BIND | _MS_REC) if with_mounts_below else _MS_BIND)


def bind_read_only(source: Path, target: Path) -> None:
    flags = _MS_REMOUNT | _MS_BIND | _MS_RDONLY | (os.statvfs(source).f_flag & _KEPT_FLAGS)
    bind(source, target)
    mount("none", target, flags=flags)


def _become_own_user() -> None:
    """Enter a user namespace, in which anybody may mount, under the same user and group."""
    user = os.geteuid()
    group = os.getegid()
    _call("unshare", _CLONE_NEWUSER | _CLONE_NEWNS)
    Path("/proc/self/setgroups").write_text("deny")
    Path("/proc/self/uid_map").write_text(f"{user} {user} 1")
    Path("/proc/self/gid_map").write_text(f"{group} {group} 1")


def make_private() -> None:
    """Give this process mounts of its own. No other sees them, and they end with it."""
    try:
        _call("unshare", _CLONE_NEWNS)
    except PermissionError:
        _become_own_user()
    mount("none", "/", flags=_MS_REC | _MS_PRIVATE)


def _unescaped(field: bytes) -> str:
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda found: bytes([int(found[1], 8)]), field))


def points() -> set[Path]:
    """List the paths at which something is mounted."""
    lines = Path("/proc/self/mountinfo").read_bytes().splitlines()
    return {Path(_unescaped(line.split(b" ")[4])) for line in lines}
