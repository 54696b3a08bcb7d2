"""Each input form, turned into one `Graph` of chunk readers."""
