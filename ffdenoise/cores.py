"""How many cores to use."""

import math
import os
from pathlib import Path

QUOTA_FILE = Path("/sys/fs/cgroup/cpu.max")
OLD_QUOTA_FILES = Path("/sys/fs/cgroup/cpu/cpu.cfs_quota_us"), Path("/sys/fs/cgroup/cpu/cpu.cfs_period_us")
"""Where version 1 of control groups has the same two numbers."""
PROCESSORS = Path("/sys/devices/system/cpu")


def _affinity() -> set[int]:
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


def allowed_cores() -> int:
    """The logical cores that this process may use, by its affinity and its container's quota."""
    cores, files = len(_affinity()), [QUOTA_FILE] if QUOTA_FILE.exists() else OLD_QUOTA_FILES
    try:
        quota, period = (int(word) for file in files for word in file.read_text().split())
    except (OSError, ValueError):  # Without a quota, the file is absent or says "max"; or in version 1, -1.
        return cores
    return min(cores, math.ceil(quota / period)) if quota > 0 else cores


def _physical_cores() -> int:
    """Where the system does not say which logical cores share one, each counts."""
    try:
        return len({(PROCESSORS / f"cpu{n}/topology/thread_siblings_list").read_text() for n in _affinity()})
    except OSError:
        return len(_affinity())


def usable_cores() -> int:
    """The physical cores that this process may use; `OMP_NUM_THREADS` lowers it."""
    allowed, limit = allowed_cores(), os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(allowed, _physical_cores(), int(limit) if limit.isdigit() else allowed))
