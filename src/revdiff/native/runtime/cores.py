"""How many cores revdiff may use."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from revdiff.errors import ArgumentError

MOST_THREADS = 256


def _cpu_groups(process: Path) -> Iterator[Path]:
    """The folders of the process's control groups, of either version, and of all that enclose them."""
    groups = {}
    for line in os.fsdecode((process / "cgroup").read_bytes()).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            groups["cgroup" if controllers else "cgroup2"] = Path(path)
    for line in os.fsdecode((process / "mountinfo").read_bytes()).splitlines():
        mount, _, source = line.partition(" - ")
        kind, *_, options = source.split(" ")
        if kind in groups and (kind == "cgroup2" or "cpu" in options.split(",")):
            root, place = mount.split(" ")[3:5]  # A container mounts only its own part of the tree.
            if groups[kind].is_relative_to(root):
                inner = groups[kind].relative_to(root)
                yield from (Path(place, group) for group in (inner, *inner.parents))


@cache
def _quota(process: str = "/proc/self") -> int:
    """The tightest CPU quota, rounded up to whole cores."""
    cores = MOST_THREADS
    with suppress(OSError, ValueError):  # Only Linux has these files.
        for folder in _cpu_groups(Path(process)):
            for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
                with suppress(OSError, ValueError):  # No quota is written as "max", or as -1.
                    quota, period = map(int, " ".join((folder / name).read_text() for name in names).split())
                    if quota > 0:
                        cores = min(cores, -(-quota // period))
    return cores


def visible_cores() -> int:
    """What a library that knows of no quota would use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def thread_limit() -> int:
    available = min(visible_cores(), _quota())
    setting = os.environ.get("REVDIFF_THREADS", "").strip() or str(available)
    if not (setting.isascii() and setting.isdigit() and int(setting) > 0):
        raise ArgumentError(f"REVDIFF_THREADS must be a whole number from 1 up, not {setting!r}")
    return min(int(setting), available, MOST_THREADS)
