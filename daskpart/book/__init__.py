"""Partition books: which part owns an ID."""

from daskpart.book.base import PartitionBook
from daskpart.book.basic_book import BasicPartitionBook
from daskpart.book.policy import EdgePartitionPolicy, NodePartitionPolicy, PartitionPolicy
from daskpart.book.range_book import RangePartitionBook
from daskpart.book.sharing import get_shared_mem_partition_book

__all__ = [
    "BasicPartitionBook",
    "EdgePartitionPolicy",
    "NodePartitionPolicy",
    "PartitionBook",
    "PartitionPolicy",
    "RangePartitionBook",
    "get_shared_mem_partition_book",
]
