"""Brings overloaded parts under their caps, moving first the nodes that cost the least cut for their relief.

A move may overload its target in one constraint if it relieves another by more. A later round then moves a node of
the opposite mix out, which is how constraints are traded between parts that are each full in something.
"""

import math

import numpy as np

from daskpart.assignment.mincut.ratings import Ratings
from daskpart.graph.ids import offsets_of
from daskpart.jit import plain_kernel, signed
from daskpart.shuffle.grouping import key_counts

_NUM_RANKS = 255
_TRIED_PARTS = 48
_GENTLE_ROUNDS, _GENTLE_SHARE = 16, 0.3
# Excess, in average parts, that is too little to be worth shedding in steps.
_MIN_QUOTA = 0.002
_MANY_ROUNDS = 32
_SQUEEZES = (0.01, 0.03, 0.1, 0.3, 1.0, 1.0)


@plain_kernel
def _relief(node: int, source: int, target: int, weights: np.ndarray, over: np.ndarray, price: np.ndarray) -> float:
    """How much excess goes if `node` moves; with a target of -1, if it goes where there is room."""
    total = 0.0
    for c in range(len(price)):
        freed = min(weights[node, c], max(0, over[source, c]))
        added = 0 if target < 0 else min(weights[node, c], max(0, over[target, c] + weights[node, c]))
        total += (freed - added) * price[c]
    return total


@plain_kernel
def _rank(loss: float, relief: float, unit: float) -> int:
    """Losses for each unit of relief in steps of a quarter octave, so that a counting sort orders them."""
    if relief <= 0:
        return _NUM_RANKS
    if loss <= 0:
        return 1 if loss == 0 else 0
    quarter_octaves = (signed(np.float32(loss / (relief * unit)).view(np.int32)) >> 21) - 4 * 127
    return min(_NUM_RANKS - 1, max(2, 100 + quarter_octaves))


@plain_kernel
def _rank_moves(
    nodes: np.ndarray, part: np.ndarray, target: np.ndarray, gain: np.ndarray, inside: np.ndarray,
    weights: np.ndarray, over: np.ndarray, price: np.ndarray, unit: float, ranks: np.ndarray,
) -> None:  # fmt: skip
    """Two moves for each node: to its target, and to any part with room, where it is taken to have no neighbours."""
    for i in range(len(nodes)):
        node = nodes[i]
        source, wanted = signed(part[node]), signed(target[node])
        near = _relief(node, source, wanted, weights, over, price) if wanted >= 0 else 0.0
        far = _relief(node, source, signed(-1), weights, over, price)
        ranks[2 * i] = _rank(np.float64(-gain[node]), near, unit)
        ranks[2 * i + 1] = _rank(np.float64(inside[node]), far, unit)


@plain_kernel
def _order_by_rank(ranks: np.ndarray, cursor: np.ndarray, order: np.ndarray) -> None:
    for move in range(len(ranks)):
        if ranks[move] < _NUM_RANKS:
            order[cursor[ranks[move]]] = move
            cursor[ranks[move]] += 1


@plain_kernel
def _any_must_shed(quota: np.ndarray, over: np.ndarray) -> bool:
    found = False
    for source in range(len(quota)):
        for c in range(over.shape[1]):
            found |= (quota[source] > 0) & (over[source, c] > 0)
    return found


@plain_kernel
def _list_movable(part: np.ndarray, is_overloaded: np.ndarray, pinned: np.ndarray, nodes: np.ndarray) -> int:
    count = 0
    for node in range(len(part)):
        nodes[count] = node
        count += is_overloaded[part[node]] and not (len(pinned) and pinned[node])
    return count


@plain_kernel
def _choose_moves(
    order: np.ndarray, nodes: np.ndarray, part: np.ndarray, target: np.ndarray, weights: np.ndarray,
    over: np.ndarray, price: np.ndarray, fanout: int, quota: np.ndarray, sink: np.ndarray, chosen: np.ndarray,
) -> None:  # fmt: skip
    """Each part sheds up to its `quota`. It keeps its `sink` while that has room, so evicted nodes stay together."""
    for j in range(len(order)):
        if j % (16 * len(quota)) == 0 and not _any_must_shed(quota, over):
            return
        i = order[j] >> 1
        node = nodes[i]
        source = signed(part[node])
        if quota[source] <= 0 or chosen[i] >= 0:
            continue
        most = _relief(node, source, signed(-1), weights, over, price)
        best, best_relief, low = -1, 1e-3 * most, source - source % fanout
        for attempt in range((min(fanout, _TRIED_PARTS) if order[j] & 1 else 1) * (most > 0)):
            other = low + (sink[source] + attempt) % fanout if order[j] & 1 else signed(target[node])
            relief = _relief(node, source, other, weights, over, price)
            if other != source and relief > best_relief:
                best, best_relief = other, relief
                if relief == most:
                    break
        if order[j] & 1:
            sink[source] = best - low if best >= 0 else sink[source] + _TRIED_PARTS
        if best >= 0:
            chosen[i] = best
            quota[source] -= best_relief
            for c in range(len(price)):
                over[source, c] -= weights[node, c]
                over[best, c] += weights[node, c]


def _shed(
    ratings: Ratings, cap: np.ndarray, price: np.ndarray, share: float, pinned: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """The nodes and destinations by which each overloaded part sheds `share` of its excess."""
    over, fanout = ratings.load - cap, ratings.balance.fanout
    excess = (over.clip(min=0) * price).sum(axis=1)
    nodes = np.empty(len(ratings.part), np.int32)
    nodes = nodes[: _list_movable(ratings.part, excess > 0, np.empty(0, bool) if pinned is None else pinned, nodes)]
    ranks, unit = np.empty(2 * len(nodes), np.uint8), max(1.0, ratings.level.total_weight / len(cap))
    moves = nodes, ratings.part, ratings.target
    _rank_moves(*moves, ratings.gain, ratings.inside, ratings.weights, over, price, unit, ranks)
    cursor = offsets_of(key_counts(ranks, _NUM_RANKS + 1))
    order = np.empty(cursor[_NUM_RANKS], np.uint32)  # `argsort` would take four times the memory.
    _order_by_rank(ranks, cursor, order)
    # Each part starts with the sink that has most room for what it has most of.
    roomiest = over.reshape(-1, fanout, len(price)).argmin(axis=1)
    sink = roomiest[np.arange(len(cap)) // fanout, (over * price).argmax(axis=1)]
    chosen = np.full(len(nodes), -1, np.int16)
    quota = np.maximum(share * excess, _MIN_QUOTA) if share < 1 else np.full(len(cap), np.inf)
    quota[excess == 0] = 0
    _choose_moves(order, *moves, ratings.weights, over, price, fanout, quota, sink, chosen)
    del order
    return nodes[chosen >= 0], chosen[chosen >= 0]


def rebalance(
    ratings: Ratings,
    cap: np.ndarray,
    rounds: int,
    share: float = 1.0,
    counts_first: bool = False,
    pinned: np.ndarray | None = None,
) -> bool:
    """Whether all parts are within `cap` after at most `rounds` rounds."""
    price, last = ratings.balance.price(counts_first), math.inf
    for _ in range(rounds):
        excess = float(((ratings.load - cap).clip(min=0) * price).sum())
        if excess == 0 or excess >= last:
            break
        last = excess
        ratings.move(*_shed(ratings, cap, price, share, pinned))
    return bool((ratings.load <= cap).all())


def settle(ratings: Ratings, pinned: np.ndarray | None = None) -> np.ndarray:
    """Get as close to balance as moves can. Returns the caps, raised where they could not be met."""
    balance, cap = ratings.balance, ratings.balance.cap

    def reaches_caps() -> bool:
        return any(rebalance(ratings, cap, _MANY_ROUNDS, 1.0, counts_first, pinned) for counts_first in (False, True))

    # Small steps first: fresh ratings between them move connected regions instead of scattered nodes.
    if rebalance(ratings, cap, _GENTLE_ROUNDS, _GENTLE_SHARE, pinned=pinned) or reaches_caps():
        return cap
    if not balance.is_final or (ratings.weights.max(axis=0) > cap.max(axis=0)).any():
        return np.maximum(cap, ratings.load)
    # Every other part is full in something. Aiming lower for a while makes them trade, which opens up room.
    best_part, best_excess = ratings.part.copy(), balance.excess(ratings.load, counts_first=True)
    for squeeze in _SQUEEZES:
        rebalance(ratings, cap - np.ceil(squeeze * (cap - np.ceil(balance.share))).astype(np.int64), 8, pinned=pinned)
        if reaches_caps():
            return cap
        if (excess := balance.excess(ratings.load, counts_first=True)) < 0.9 * best_excess:
            best_part[:], best_excess = ratings.part, excess
    ratings.restore(best_part)
    return np.maximum(cap, ratings.load)
