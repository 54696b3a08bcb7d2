"""Gives every part one of each kind of node that there are enough of.

DGL's server cannot start on an empty block of a type, and a trainer without seeds stalls the others.
"""

import numpy as np

from daskpart.assignment.mincut.balance import Balance
from daskpart.assignment.mincut.ratings import Ratings
from daskpart.assignment.mincut.rebalancing import settle


def gaps(owners: np.ndarray, balance: Balance) -> np.ndarray:
    """The parts that have none of some nodes, although their group has one for each. `owners` are the nodes' parts."""
    counts = np.bincount(owners, minlength=balance.num_parts).reshape(-1, balance.fanout)
    return np.flatnonzero((counts == 0) & (counts.sum(axis=1, keepdims=True) >= balance.fanout))


def cover(ratings: Ratings, kinds: list[np.ndarray]) -> None:
    """Each part keeps the node of each kind that it holds most firmly; the loosest of the rest fill the gaps."""
    pinned, fanout = np.zeros(len(ratings.part), bool), ratings.balance.fanout
    for nodes in kinds:
        loosest_first = nodes[np.lexsort((ratings.inside[nodes], pinned[nodes]))].astype(np.int64)
        kept = np.full(ratings.balance.num_parts, -1)
        np.maximum.at(kept, ratings.part[loosest_first], np.arange(len(nodes)))
        pinned[loosest_first[kept[kept >= 0]]] = True
        spare, empty = loosest_first[~pinned[loosest_first]], gaps(ratings.part[nodes], ratings.balance)
        for group in np.unique(empty // fanout):
            wanting = empty[empty // fanout == group]
            fillers = spare[ratings.part[spare] // fanout == group][: len(wanting)]
            ratings.move(fillers, wanting[: len(fillers)].astype(np.int16))
            pinned[fillers] = True
    settle(ratings, pinned)
