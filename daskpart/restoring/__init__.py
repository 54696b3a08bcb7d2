"""Between a partitioned graph and the user's own IDs: results on the way out, and IDs on the way in."""

from daskpart.restoring.global_ids import to_global_ids, to_per_type_ids
from daskpart.restoring.results import restore

__all__ = ["restore", "to_global_ids", "to_per_type_ids"]
