"""Parquet's footers, page headers and encodings: what it takes to bound Arrow's memory before Arrow reads."""
