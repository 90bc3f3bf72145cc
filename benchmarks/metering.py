"""What a call costs, as Linux counts it: with the work space of LAPACK, Arrow and numba."""

import ctypes
import re
import time
from pathlib import Path


def megabytes(name):
    kibibytes = re.search(rf"{name}:\s*(\d+)", Path("/proc/self/status").read_text())[1]
    return int(kibibytes) * 1024 / 1e6


def metered(call):
    """CPU seconds, and the peak MB beyond what the process held before."""
    # Hand freed memory back, and start the process's high-water mark again.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    held, began = megabytes("VmRSS"), time.process_time()
    call()
    return time.process_time() - began, megabytes("VmHWM") - held
