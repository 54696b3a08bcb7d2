"""Parts in the shared memory of a running vineyardd, and GLT's fragment functions on top of them."""

from daskpart.vineyard.fragment import Adjacency, Fragment
from daskpart.vineyard.fragment_book import FragmentBook, id_filter, id_select
from daskpart.vineyard.publishing import publish_partition, remove_partition
from daskpart.vineyard.store import open_partition

__all__ = [
    "Adjacency",
    "Fragment",
    "FragmentBook",
    "id_filter",
    "id_select",
    "open_partition",
    "publish_partition",
    "remove_partition",
]
