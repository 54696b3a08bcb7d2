"""Opens parts for training. Never imports Dask or numba, and torch only when tensors are asked for."""

from daskpart.loader.books import load_partition_book
from daskpart.loader.opening import load_partition, load_partitions
from daskpart.loader.partition import LocalGraph, Partition

__all__ = ["LocalGraph", "Partition", "load_partition", "load_partition_book", "load_partitions"]
