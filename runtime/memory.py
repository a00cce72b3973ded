"""How much memory a run may take. Linux grants more than it has and kills whoever uses it, so a run stops short."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def total() -> int:
    """The bytes that the machine, its container and `ulimit -v` allow."""
    import resource  # Windows lacks it.

    limits = [os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"), resource.getrlimit(resource.RLIMIT_AS)[0]]
    for path in _CONTAINER_LIMITS:
        with suppress(OSError, ValueError):  # With no limit, the file is missing or says `max`.
            limits.append(int(Path(path).read_bytes()))
    return min(limit for limit in limits if limit != resource.RLIM_INFINITY)


def heap() -> int:
    return total() // 3 * 2


@contextmanager
def rationed() -> Iterator[None]:
    """Past `heap()`, Python raises `MemoryError`. This binds the whole process, so it is for commands alone."""
    if sys.platform != "linux":
        yield
        return
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_DATA)
    resource.setrlimit(resource.RLIMIT_DATA, (heap() if soft == resource.RLIM_INFINITY else min(soft, heap()), hard))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, (soft, hard))
