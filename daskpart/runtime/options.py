"""The options that say how a job runs. None of them changes its result."""

from dataclasses import dataclass
from numbers import Integral
from typing import Any

from daskpart.errors import InputError
from daskpart.limits import check_integer
from daskpart.runtime.progress import ProgressCallback
from daskpart.storage.files import PathArg


@dataclass(frozen=True)
class RunOptions:
    memory: int | str | None = None
    workers: int | None = None
    scheduler: Any = None  # An address, a `distributed.Client` or a cluster object.
    scratch: PathArg | None = None
    progress: bool | ProgressCallback = True

    def __post_init__(self) -> None:
        if self.workers is not None:
            object.__setattr__(self, "workers", check_integer("--workers", self.workers, 1))
        if isinstance(self.memory, Integral):
            object.__setattr__(self, "memory", check_integer("--memory", self.memory, 1))
        if self.memory is not None:
            check_integer("--memory", self.memory_bytes, 1)

    @property
    def memory_bytes(self) -> int | None:
        from dask.utils import parse_bytes

        try:
            return None if self.memory is None else parse_bytes(self.memory)
        except ValueError, AttributeError, OverflowError:
            raise InputError(f"--memory must be a size such as 512MiB or 4GB, not {self.memory!r}.") from None
