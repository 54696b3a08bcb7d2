"""Dispatch: from a graph and its owners to the files of each part."""
