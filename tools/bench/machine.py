"""What the benchmarks run on."""

from __future__ import annotations

import importlib.metadata
import os
import platform
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

from .plan import PACKAGES

WORKER_MIB = 2048  # of GPU memory: a peer's context, libraries and two copies of the images


@dataclass
class Machine:
    cpu: str
    cores: int
    gpu: str | None = None
    driver: str | None = None
    capability: float = 0
    free_mib: int | None = None
    versions: dict[str, str | None] = field(default_factory=dict)

    @property
    def processes(self) -> int:
        """How many peers can compile at once."""
        return self.cores if self.free_mib is None else max(1, min(self.cores, self.free_mib // WORKER_MIB))


def version(package: str) -> str | None:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return None


def describe() -> Machine:
    cpuinfo = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", cpuinfo.read_text()) if cpuinfo.exists() else None
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    machine = Machine(model[1] if model else platform.machine(), cores)
    machine.versions = {peer: version(package) for peer, package in PACKAGES.items()}

    # CUDA's device 0, which every program here uses, is nvidia-smi's first visible one only in this order.
    os.environ["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    first = os.environ.get("CUDA_VISIBLE_DEVICES", "0").split(",")[0]
    query = ["--query-gpu=name,driver_version,compute_cap,memory.free", "--format=csv,noheader,nounits"]
    try:
        answer = subprocess.run(["nvidia-smi", f"--id={first}", *query], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return machine
    machine.gpu, machine.driver, capability, free = answer.stdout.strip().rsplit(", ", 3)
    machine.capability = float(capability)
    machine.free_mib = int(free) if free.isdigit() else None  # "[N/A]" where the GPU shares the host's memory
    return machine
