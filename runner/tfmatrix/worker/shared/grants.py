"""What a container or a scheduler's job may use of its machine, as Linux's control groups say."""

from __future__ import annotations

import contextlib
import math
import re
from collections.abc import Iterator
from pathlib import Path

_ROOT = Path("/sys/fs/cgroup")
_OWN_GROUPS = Path("/proc/self/cgroup")


def _text(path: Path) -> str:
    with contextlib.suppress(OSError):
        return path.read_text().strip()
    return ""


def _folders(controller: str) -> Iterator[Path]:
    """Yield this process's group and those around it, the innermost first. A container sees only some of them."""
    for line in _text(_OWN_GROUPS).splitlines():
        _, controllers, place = line.split(":", 2)
        if controllers and controller not in controllers.split(","):
            continue
        top = _ROOT / controller if controllers else _ROOT  # version 1 has a tree for each controller
        inner = Path(place.lstrip("/"))
        for folder in (inner, *inner.parents):
            yield top / folder


def memory() -> int | None:
    texts = [_text(folder / name) for folder in _folders("memory") for name in ("memory.max", "memory.limit_in_bytes")]
    return min((int(text) for text in texts if text.isdigit()), default=None)


def cpus() -> int | None:
    counts = []
    for folder in _folders("cpu"):
        in_version_1 = f"{_text(folder / 'cpu.cfs_quota_us')} {_text(folder / 'cpu.cfs_period_us')}"
        quota = re.fullmatch(r"(\d+) (\d+)", _text(folder / "cpu.max") or in_version_1)
        if quota:
            counts.append(math.ceil(int(quota[1]) / int(quota[2])))
    return min(counts, default=None)


def kills_for_memory() -> int:
    """Count the processes of this one's own group that Linux has killed for lack of memory."""
    for folder in _folders("memory"):
        events = _text(folder / "memory.events") or _text(folder / "memory.oom_control")
        count = re.search(r"^oom_kill (\d+)", events, re.M)
        if count:
            return int(count[1])
    return 0
