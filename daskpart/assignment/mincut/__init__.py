"""Multilevel min-cut with node state in memory and adjacency streamed from scratch.

Every choice depends on the graph, the options and the seed alone, never on the budget or the workers.
"""
