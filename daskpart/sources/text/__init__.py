"""Delimited text, as people save it. `layout` looks at a file's start, and `reader` streams it."""
