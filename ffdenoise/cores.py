"""How many cores to use."""

import math
import os
from pathlib import Path

import ncnn

QUOTA_FILE = Path("/sys/fs/cgroup/cpu.max")


def allowed_cores() -> int:
    """The logical cores that this process may use, by its affinity and its container's quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = map(int, QUOTA_FILE.read_text().split())
    except (OSError, ValueError):  # Without a quota, the file is absent or says "max".
        return cores
    return min(cores, math.ceil(quota / period))


def usable_cores() -> int:
    """The physical cores that this process may use; `OMP_NUM_THREADS` lowers it."""
    allowed, limit = allowed_cores(), os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(allowed, ncnn.get_physical_cpu_count(), int(limit) if limit.isdigit() else allowed))
