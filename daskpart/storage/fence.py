"""Stops the writes of a run whose remote output another run has taken over.

Such a run may have been frozen or cut off for a while, or be only the tasks that outlive a killed driver.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

# A look at the lease is trusted for this long, so a run that takes one over waits longer before it writes.
TRUST_SECONDS = 2.0


@dataclass(eq=False)
class Fence:
    lease: str  # The object that names the holder.
    token: str
    folders: tuple[str, ...]
    trusted_until: float = 0.0

    def __reduce__(self) -> tuple[type, tuple]:
        return Fence, (self.lease, self.token, self.folders)  # Clocks differ between machines.


_standing: list[Fence] = []


@contextmanager
def fenced(fence: Fence | None) -> Iterator[None]:
    """For all threads of this process."""
    if fence is None:
        yield
        return
    _standing.append(fence)
    try:
        yield
    finally:
        _standing.remove(fence)


def unchecked_fences(path: str) -> list[Fence]:
    """Those whose lease must be looked at before `path` is changed."""
    due = [fence for fence in tuple(_standing) if fence.trusted_until <= time.time() and path != fence.lease]
    return [fence for fence in due if path.startswith(tuple(folder + "/" for folder in fence.folders))]
