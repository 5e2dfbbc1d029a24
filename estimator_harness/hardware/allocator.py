"""Makes the C library keep the memory that one training step frees for the next."""

import ctypes
import os
import platform

_THRESHOLDS = {
    -3: 32 * 2**20,  # M_MMAP_THRESHOLD, at its limit. A larger block gets fresh pages from the system each time.
    -1: 2**30,  # M_TRIM_THRESHOLD: this much may stay free at the end of the main heap.
    -2: 64 * 2**20,  # M_TOP_PAD: at the size of a thread's heap, this keeps an empty one from being given back.
}


def keep_freed_memory() -> None:
    """Raises glibc's thresholds for returning memory, unless the user has tuned the allocator.

    By default a step's tensors go back to the system, which has to clear each page again for the next step.
    """
    is_tuned = any(name.startswith("MALLOC_") and name != "MALLOC_ARENA_MAX" for name in os.environ)
    if (
        platform.libc_ver()[0] == "glibc"
        and not is_tuned
        and "glibc.malloc." not in os.environ.get("GLIBC_TUNABLES", "")
    ):
        for option, value in _THRESHOLDS.items():
            ctypes.CDLL(None).mallopt(option, value)
