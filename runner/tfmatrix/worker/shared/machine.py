"""What this machine is: platform, CPU, cores and memory."""

from __future__ import annotations

import os
import platform
import re
import subprocess
import sys
from pathlib import Path

from .wire import Json

ARCHITECTURES = {"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
_VECTOR = re.compile(r"sse|ssse|avx|amx|fma|f16c|asimd|sve|sme|bf16|i8mm|fphp|neon")


def this_platform() -> str:
    system = "macos" if sys.platform == "darwin" else platform.system().lower()
    return f"{system}/{ARCHITECTURES.get(platform.machine().lower(), platform.machine())}"


def cores() -> int:
    """The count that TensorFlow's default follows: affinity, not a container's quota."""
    affinity = getattr(os, "sched_getaffinity", None)
    return len(affinity(0)) if affinity else os.cpu_count() or 1


def _text(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def _field(text: str, name: str) -> str:
    found = re.search(rf"^{re.escape(name)}\s*[:=]\s*(.*)$", text, re.M)
    return found.group(1).strip('" ') if found else ""


def from_sysctl(text: str) -> Json:
    """The chip and its memory, from the output of macOS's `sysctl -a`."""
    present = (name.lower() for name in re.findall(r"^hw\.optional\.(?:arm\.)?(?:FEAT_)?(\w+): 1$", text, re.M))
    memory = int(_field(text, "hw.memsize") or 0)
    return {
        "cpu": _field(text, "machdep.cpu.brand_string"),
        "instruction_sets": sorted(filter(_VECTOR.match, present)),
        "memory": memory,
        "free_memory": memory // 2,  # macOS compresses and swaps, so it has no figure for this
    }


def _from_proc() -> Json:
    cpu, meminfo = _text("/proc/cpuinfo"), _text("/proc/meminfo")
    flags = (_field(cpu, "flags") or _field(cpu, "Features")).split()
    total, free = (int(_field(meminfo, name).split()[0]) * 1024 for name in ("MemTotal", "MemAvailable"))
    quota = _text("/sys/fs/cgroup/memory.max").strip() or _text("/sys/fs/cgroup/memory/memory.limit_in_bytes").strip()
    limit = int(quota) if quota.isdigit() else total
    name = f"ARM implementer {_field(cpu, 'CPU implementer')}, part {_field(cpu, 'CPU part')}"
    if _field(cpu, "cpu family"):  # virtual machines give several generations one name
        name = f"{_field(cpu, 'model name')} (family {_field(cpu, 'cpu family')}, model {_field(cpu, 'model')})"
    return {
        "cpu": name,
        "instruction_sets": sorted(filter(_VECTOR.match, flags)),
        "memory": min(total, limit),
        "free_memory": min(free, limit),
    }


def describe() -> Json:
    if platform.system() == "Darwin":
        found = from_sysctl(subprocess.run(["/usr/sbin/sysctl", "-a"], capture_output=True, text=True).stdout)
        system = f"macOS {platform.mac_ver()[0]}"
    else:
        found = _from_proc()
        system = _field(_text("/etc/os-release"), "PRETTY_NAME") or platform.system()
    emulator = os.environ.get("TFMATRIX_EMULATOR")
    if emulator:  # under qemu, /proc describes the host
        found.update(cpu=f"{emulator.split()[-1]} (emulated)", instruction_sets=["asimd"])
    return {
        **found,
        "platform": this_platform(),
        "os": system,
        "libc": os.confstr("CS_GNU_LIBC_VERSION") if "CS_GNU_LIBC_VERSION" in os.confstr_names else "",
        "cores": cores(),
        "python": platform.python_version(),
        "python_build": " ".join(sys.version.split()),
    }
