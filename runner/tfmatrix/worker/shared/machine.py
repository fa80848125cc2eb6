"""What this machine is: platform, CPU, cores and memory."""

from __future__ import annotations

import dataclasses
import os
import platform
import re
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from . import grants
from .messages import Machine

ARCHITECTURES = {"x86_64": "amd64", "amd64": "amd64", "aarch64": "arm64", "arm64": "arm64"}
_VECTOR_INSTRUCTIONS = re.compile(r"sse|ssse|avx|amx|fma|f16c|asimd|sve|sme|bf16|i8mm|fphp|neon")


@dataclasses.dataclass(frozen=True)
class Hardware:
    cpu: str
    instruction_sets: list[str]
    memory: int
    free_memory: int


def this_platform() -> str:
    system = "macos" if sys.platform == "darwin" else platform.system().lower()
    architecture = ARCHITECTURES.get(platform.machine().lower(), platform.machine())
    return f"{system}/{architecture}"


def cores() -> int:
    """Count the cores as TensorFlow's default does: by affinity, and not by a container's quota."""
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def _text(path: str) -> str:
    try:
        return Path(path).read_text()
    except OSError:
        return ""


def _field(text: str, name: str) -> str:
    """The value on the first line that reads `name: value` or `name=value`."""
    found = re.search(rf"^{re.escape(name)}\s*[:=]\s*(.*)$", text, re.M)
    if not found:
        return ""
    return found.group(1).strip('" ')


def _vector_instructions(flags: Iterable[str]) -> list[str]:
    """Keep the flags that can change a result, since they choose the kernels."""
    return sorted(flag for flag in flags if _VECTOR_INSTRUCTIONS.match(flag))


def from_sysctl(text: str) -> Hardware:
    """Read the output of macOS's `sysctl -a`."""
    features = re.findall(r"^hw\.optional\.(?:arm\.)?(?:FEAT_)?(\w+): 1$", text, re.M)
    memory = int(_field(text, "hw.memsize") or 0)
    return Hardware(
        cpu=_field(text, "machdep.cpu.brand_string"),
        instruction_sets=_vector_instructions(map(str.lower, features)),
        memory=memory,
        free_memory=memory // 2,  # macOS compresses and swaps, so it has no figure for this
    )


def _cpu_name(cpuinfo: str) -> str:
    family = _field(cpuinfo, "cpu family")
    if family:  # virtual machines give several generations one name, so the numbers are added
        return f"{_field(cpuinfo, 'model name')} (family {family}, model {_field(cpuinfo, 'model')})"
    return f"ARM implementer {_field(cpuinfo, 'CPU implementer')}, part {_field(cpuinfo, 'CPU part')}"


def _usable_memory(name: str) -> int:
    """A figure of /proc/meminfo in bytes, or the quota of the container or the job if that is less."""
    kibibytes = int(_field(_text("/proc/meminfo"), name).split()[0])
    return min(kibibytes * 1024, grants.memory() or sys.maxsize)


def _granted_cores() -> int:
    """Slurm may grant CPUs that nothing enforces, so its backend passes their number on."""
    told = os.environ.get("TFMATRIX_CPUS", "")
    limits = [cores(), grants.cpus(), int(told) if told.isdigit() else None]
    return min(limit for limit in limits if limit)


def _from_proc() -> Hardware:
    cpuinfo = _text("/proc/cpuinfo")
    flags = _field(cpuinfo, "flags") or _field(cpuinfo, "Features")
    return Hardware(
        cpu=_cpu_name(cpuinfo),
        instruction_sets=_vector_instructions(flags.split()),
        memory=_usable_memory("MemTotal"),
        free_memory=_usable_memory("MemAvailable"),
    )


def _libc() -> str:
    if "CS_GNU_LIBC_VERSION" not in os.confstr_names:
        return ""
    return os.confstr("CS_GNU_LIBC_VERSION") or ""


def describe() -> Machine:
    if platform.system() == "Darwin":
        hardware = from_sysctl(subprocess.run(["/usr/sbin/sysctl", "-a"], capture_output=True, text=True).stdout)
        system = f"macOS {platform.mac_ver()[0]}"
    else:
        hardware = _from_proc()
        system = _field(_text("/etc/os-release"), "PRETTY_NAME") or platform.system()

    emulator = os.environ.get("TFMATRIX_EMULATOR")
    if emulator:  # under qemu, /proc describes the host
        hardware = dataclasses.replace(hardware, cpu=f"{emulator.split()[-1]} (emulated)", instruction_sets=["asimd"])

    return Machine(
        **dataclasses.asdict(hardware),
        platform=this_platform(),
        os=system,
        libc=_libc(),
        cores=_granted_cores(),
        visible_cores=cores(),
        python=platform.python_version(),
        python_build=" ".join(sys.version.split()),
    )
