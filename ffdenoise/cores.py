"""How many cores to use."""

import os

import ncnn


def usable_cores() -> int:
    """The physical cores that this process may use; `OMP_NUM_THREADS` lowers it."""
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else ncnn.get_cpu_count()
    limit = os.environ.get("OMP_NUM_THREADS", "")
    return max(1, min(allowed, ncnn.get_physical_cpu_count(), int(limit) if limit.isdigit() else allowed))
