"""Graphs made of node and edge tables: in a folder, in one file, named by a TOML file, or in memory."""
