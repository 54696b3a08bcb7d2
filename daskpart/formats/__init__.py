"""Other frameworks' formats, written from native parts without importing those frameworks."""

from daskpart.formats.exporting import export

__all__ = ["export"]
