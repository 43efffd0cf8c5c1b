"""The engines' locks. A fork waits for them, since its child would inherit them held by a thread that it lacks."""

import os
import threading

loading = threading.RLock()
"""Held while a model is read."""
preparing = threading.RLock()
"""Held while the CPU engine compiles a kernel, lays out weights or makes a schedule."""

if hasattr(os, "register_at_fork"):
    # A fork takes them in the opposite order, which is the one in which a thread could come to hold both.
    for lock in preparing, loading:
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
