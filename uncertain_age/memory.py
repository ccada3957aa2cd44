"""Process-wide memory settings, for commands; importing the library changes nothing."""

import ctypes
import gc
import os

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # glibc's malloc.h


def keep_freed_memory() -> None:
    # Loading numba or torch makes a million lasting objects, which the collector keeps scanning.
    gc.set_threshold(100_000)
    # glibc returns large blocks to the kernel at once, so each batch faults them in again.
    if "CS_GNU_LIBC_VERSION" in os.confstr_names:
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, 2**31 - 1)
