"""Locks that survive a fork."""

import os
import threading


def fork_safe_lock() -> threading.Lock:
    """A fork waits for it, since the child would inherit it held by a thread that it lacks. Make it once, globally."""
    lock = threading.Lock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock
