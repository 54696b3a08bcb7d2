"""The memory available to this process: physical memory, reduced by cgroup limits and RLIMIT_RSS."""

import os
import resource
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_LIMIT_FILES = {"cgroup2": ("memory.max", "memory.high"), "cgroup": ("memory.limit_in_bytes",)}


def get_memory_limit(proc_directory: Path = Path("/proc/self")) -> int:
    """Return the smallest limit, in bytes, on the process that `proc_directory` describes."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), resource.getrlimit(resource.RLIMIT_RSS)[0]]
    limits += [int(line) for path in _list_limit_files(proc_directory) for line in _read_lines(path) if line.isdigit()]
    return min(limit for limit in limits if limit > 0)  # RLIM_INFINITY is -1 on Linux.


def _list_limit_files(proc_directory: Path) -> Iterator[Path]:
    """Yield the limit files of the process's cgroup and of each ancestor, under cgroup v1 and v2."""
    cgroups = {}
    for line in _read_lines(proc_directory / "cgroup"):
        _, controllers, path = line.split(":", 2)
        if not controllers or "memory" in controllers.split(","):
            cgroups["cgroup" if controllers else "cgroup2"] = PurePosixPath(path)
    for line in _read_lines(proc_directory / "mountinfo"):
        mount, _, filesystem = line.partition(" - ")
        filesystem_type, (mount_root, mount_point) = filesystem.split()[0], mount.split()[3:5]
        if (cgroup := cgroups.get(filesystem_type)) is not None:
            # A container mounts only a subtree of the hierarchy, whose root is `mount_root`.
            relative = cgroup.relative_to(mount_root) if cgroup.is_relative_to(mount_root) else PurePosixPath()
            for directory in (relative, *relative.parents):
                yield from (Path(mount_point, directory, name) for name in _LIMIT_FILES[filesystem_type])


def _read_lines(path: Path) -> list[str]:
    """Return no lines if `path` is missing or unreadable, as on macOS or for a disabled controller."""
    try:
        return os.fsdecode(path.read_bytes()).splitlines()
    except OSError:
        return []
