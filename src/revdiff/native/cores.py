"""How many cores revdiff may use."""

from __future__ import annotations

import os

from revdiff.errors import ArgumentError

MOST_THREADS = 256


def thread_limit() -> int:
    available = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    setting = os.environ.get("REVDIFF_THREADS", "").strip() or str(available)
    if not (setting.isascii() and setting.isdigit() and int(setting) > 0):
        raise ArgumentError(f"REVDIFF_THREADS must be a whole number from 1 up, not {setting!r}")
    return min(int(setting), available, MOST_THREADS)
