"""Sizes in bytes as text, spelt as Dask's dashboard and logs spell them."""

from dask.utils import format_bytes

__all__ = ["format_bytes"]
