"""Reads how many CPUs' worth of time Linux's control groups give this process, as a container's `--cpus` sets it."""

import contextlib
import math
import os
import re
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

# By the type of the file system, which is that of version 2 or of version 1. Together they hold a quota and its period.
_QUOTA_FILES = {"cgroup2": ["cpu.max"], "cgroup": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}


def _lines(file: Path) -> list[str]:
    return os.fsdecode(file.read_bytes()).splitlines()


def _unescaped(path: str) -> str:
    """The table of mounts writes a space or a backslash as its octal code."""
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), path)


def _own_groups(process: Path) -> Iterator[tuple[str, PurePosixPath]]:
    """The process's CPU control groups, each with the type of its file system. Version 2 names no controllers."""
    for line in _lines(process / "cgroup"):
        _, controllers, group = line.split(":", 2)
        if not controllers or "cpu" in controllers.split(","):
            yield "cgroup" if controllers else "cgroup2", PurePosixPath(group)


def _quota_files(process: Path) -> Iterator[list[Path]]:
    """The quota files of the process's group and of all above it, as far as a mount shows them."""
    groups = dict(_own_groups(process))
    for line in _lines(process / "mountinfo"):
        mount, _, source = line.partition(" - ")
        kind, (top, folder) = source.split(" ")[0], map(_unescaped, mount.split(" ")[3:5])
        if kind in groups and groups[kind].is_relative_to(top):
            own = groups[kind].relative_to(top)
            for group in own, *own.parents:
                yield [Path(folder, group, name) for name in _QUOTA_FILES[kind]]


def _cpus(files: list[Path]) -> int | None:
    """A group without a quota lacks the files, or has "max" or -1 for it."""
    with contextlib.suppress(OSError, ValueError):
        quota, period = (int(word) for file in files for word in file.read_bytes().split())
        if quota > 0:
            return math.ceil(quota / period)
    return None


def cpu_quota(process: Path = Path("/proc/self")) -> int | None:
    """The tightest quota, rounded up to whole CPUs. It is None if there is none, as on other systems."""
    with contextlib.suppress(OSError, ValueError):
        return min(filter(None, map(_cpus, _quota_files(process))), default=None)
    return None
