"""Out-of-core graph partitioning for distributed GNN training.

Names are imported on first use, so that a trainer which only loads parts never pays for Dask, Arrow or numba.
"""

from importlib import import_module
from typing import Any

from daskpart.version import __version__ as __version__

_EXPORTS = {
    "daskpart.api": ["assign", "dispatch", "partition", "read_graph"],
    "daskpart.assignment.result": ["Assignment"],
    "daskpart.book": [
        "BasicPartitionBook",
        "EdgePartitionPolicy",
        "NodePartitionPolicy",
        "PartitionBook",
        "PartitionPolicy",
        "RangePartitionBook",
        "get_shared_mem_partition_book",
    ],
    "daskpart.chunking": ["chunk_graph"],
    "daskpart.formats": ["export"],
    "daskpart.projection.imagined": ["imagined_graph"],
    "daskpart.projection.result": ["Projection"],
    "daskpart.reporting": ["Report", "report"],
    "daskpart.restoring": ["restore", "to_global_ids", "to_per_type_ids"],
    "daskpart.errors": ["DamagedOutputError", "DaskpartError", "IdError", "InputError", "StorageError"],
    "daskpart.loader": ["Partition", "load_partition", "load_partition_book", "load_partitions"],
    "daskpart.runtime.progress": ["ProgressEvent"],
    "daskpart.sources.graph": ["Graph"],
    "daskpart.summary": ["Summary"],
    "daskpart.synthetic": ["generate"],
    "daskpart.verification": ["verify"],
}
_MODULE_OF = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = sorted(_MODULE_OF)


def __getattr__(name: str) -> Any:
    if name not in _MODULE_OF:
        raise AttributeError(f"module 'daskpart' has no attribute {name!r}")
    return getattr(import_module(_MODULE_OF[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
