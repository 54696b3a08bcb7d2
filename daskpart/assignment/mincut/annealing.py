"""Simulated annealing of a small level: it finds the cuts that lie behind many losing moves.

Balance is kept by prices, not bans (an augmented Lagrangian). A part that is over a cap charges for that
constraint, and its charge rises sweep by sweep until as much leaves as enters. So full parts still trade nodes.
"""

from typing import NamedTuple

import numpy as np

from daskpart.assignment.mincut.balance import STARVED_SHARE, Balance, sum_weights
from daskpart.assignment.mincut.level import SmallLevel
from daskpart.jit import mix, plain_kernel, signed, unsigned
from daskpart.runtime.stopping import stop_if_asked

# Temperatures, as multiples of a node's scale.
_HOT, _COLD = 0.3, 0.03
_MIN_SWEEPS, _MAX_SWEEPS = 10, 1000
_SWEEP_OVERHEAD = 3000
# An excess of 1 / _STIFFNESS of a part makes a node's price its share of the cut.
_STIFFNESS = 60
_PRICE_RATE = 0.6
_EXPONENTIAL_DRAWS = -np.log((np.arange(1024) + 0.5) / 1024).astype(np.float32)


class _Nodes(NamedTuple):
    indptr: np.ndarray
    entries: np.ndarray
    weights: np.ndarray
    part: np.ndarray
    scale: np.ndarray  # The size of the chance swings in a node's links.
    margin: np.ndarray  # At most the cut that the node's best move adds: it spares most nodes a look at their edges.
    exposed: np.ndarray  # False only if all neighbours are in the node's part.


class _Market(NamedTuple):
    """Arrays are (parts, constraints), but for the last two."""

    fanout: int
    share: np.ndarray
    lean: np.ndarray  # The `over` of a part that is about to starve.
    slope: np.ndarray
    over: np.ndarray  # Load minus cap.
    standing: np.ndarray
    price: np.ndarray  # standing + slope * over; what is negative counts as 0.
    starved: np.ndarray
    emptiest: np.ndarray  # In each group of parts.


@plain_kernel
def _measure(nodes: _Nodes) -> int:
    """Fills in what `nodes` derives from the parts, and returns the cut."""
    indptr, entries, _, part, scale, margin, exposed = nodes
    total_outside = 0
    for node in range(len(part)):
        inside = outside = 0
        for e in range(indptr[node], indptr[node + 1]):
            is_inside = part[entries[2 * e]] == part[node]
            inside += entries[2 * e + 1] * is_inside
            outside += entries[2 * e + 1] * (not is_inside)
        scale[node] = (inside + outside) / max(1, indptr[node + 1] - indptr[node]) ** 0.5
        margin[node], exposed[node] = inside - outside, outside > 0
        total_outside += outside
    return total_outside // 2


@plain_kernel
def _charge(node: int, part: int, half: float, weights: np.ndarray, price: np.ndarray, slope: np.ndarray) -> float:
    """What a part charges for a node, at the price halfway through its coming (`half` 0.5) or going (-0.5)."""
    total = 0.0
    for c in range(weights.shape[1]):
        weight = weights[unsigned(node), c]
        total += weight * max(0.0, price[unsigned(part), c] + half * weight * slope[unsigned(part), c])
    return total


@plain_kernel
def _sweep(
    nodes: _Nodes,
    market: _Market,
    luck_draws: np.ndarray,
    stream: int,
    everyone: bool,
    link: np.ndarray,
    seen: np.ndarray,
) -> int:
    """Offer each exposed node, or `everyone`, its best move. Returns the work done."""
    indptr, entries, weights, part, scale, margin, exposed = nodes
    fanout, _, _, slope, over, _, price, starved, emptiest = market
    work = len(part) // 4
    for node in range(len(part)):
        if not (exposed[node] | everyone):
            continue
        own, work = signed(part[node]), work + 4
        stream = stream * 6364136223846793005 + 1442695040888963407
        luck = scale[node] * exposed[node] * luck_draws[unsigned(stream >> 50 & 1023)]
        refund = _charge(node, own, -0.5, weights, price, slope)
        if (margin[node] > luck + refund) | (starved[own] & (refund == 0)):
            continue
        group = np.uint32(own) // np.uint32(fanout)
        seen[0], distinct, low = emptiest[group], 1, signed(group) * fanout
        for e in range(indptr[node], indptr[node + 1]):
            other = unsigned(part[unsigned(entries[unsigned(2 * e)])])
            seen[unsigned(distinct)] = other
            distinct += link[other] == 0
            link[other] += entries[unsigned(2 * e + 1)]
        work += 16 + indptr[node + 1] - indptr[node] + 2 * distinct
        inside, best, best_value, best_link, strongest = link[own], own, -np.inf, 0, 0
        link[own] = 0
        for j in range(distinct - 1, -1, -1):
            candidate = seen[j]
            value = link[candidate] + 1e-4 * ((candidate + 1) * (stream | 1) >> 56)
            if (candidate != own) & (low <= candidate) & (candidate < low + fanout):
                strongest = max(strongest, link[candidate])
                if value > best_value:
                    value -= _charge(node, candidate, 0.5, weights, price, slope)
                    if value > best_value:
                        best, best_value, best_link = candidate, value, link[candidate]
            link[candidate] = 0
        margin[node], exposed[node] = inside - strongest, strongest > 0
        # Luck never starts an island: only prices move a node to a part where it has no neighbour.
        if inside - best_value >= refund + (luck if best_link else -0.02):
            continue
        part[node], margin[node], exposed[node] = best, best_link - max(inside, strongest), True
        for c in range(weights.shape[1]):
            over[own, c] -= weights[node, c]
            over[best, c] += weights[node, c]
            price[own, c] -= weights[node, c] * slope[own, c]
            price[best, c] += weights[node, c] * slope[best, c]
        for e in range(indptr[node], indptr[node + 1]):
            other = unsigned(entries[unsigned(2 * e)])
            exposed[other] = True
            margin[other] -= entries[unsigned(2 * e + 1)] * (signed(part[other] == own) + signed(part[other] != best))
        work += 16 + indptr[node + 1] - indptr[node]
    return work


@plain_kernel
def _reprice(market: _Market) -> None:
    fanout, share, lean, slope, over, standing, price, starved, emptiest = market
    lowest = 0.0
    for p in range(len(over)):
        dearest, fullness = -np.inf, 0.0
        for c in range(over.shape[1]):
            standing[p, c] = max(0.0, standing[p, c] + _PRICE_RATE * slope[p, c] * over[p, c])
            price[p, c] = standing[p, c] + slope[p, c] * over[p, c]
            dearest = max(dearest, price[p, c] * share[p, c])
            fullness += (over[p, c] - lean[p, c]) / share[p, c]
        starved[p] = fullness < 0
        if p % fanout == 0 or dearest < lowest:
            lowest, emptiest[p // fanout] = dearest, p


def _open_market(weights: np.ndarray, balance: Balance, part: np.ndarray, cut: int) -> _Market:
    over, share = sum_weights(weights, part, balance.num_parts) - balance.cap, balance.share.clip(min=1)
    slope = _STIFFNESS * max(1, cut) / share.sum(axis=0) / share / weights.shape[1]
    lean, (standing, price) = STARVED_SHARE * balance.share - balance.cap, np.zeros((2, *over.shape))
    starved, emptiest = np.empty(balance.num_parts, bool), np.empty(balance.num_parts // balance.fanout, np.int64)
    return _Market(balance.fanout, share, lean, slope, over, standing, price, starved, emptiest)


def anneal(level: SmallLevel, weights: np.ndarray, balance: Balance, part: np.ndarray, work: int, stream: int) -> int:
    """Improve `part` in place, cooling as `work` is used up, and return the cut that it had before.

    It ends close to the caps, on either side.
    """
    scale, margin = np.empty((2, level.num_nodes), np.float32)
    nodes = _Nodes(level.rows.indptr, level.rows.entries, weights, part, scale, margin, np.empty(level.num_nodes, bool))
    cut = _measure(nodes)
    market, (link, seen) = _open_market(weights, balance, part, cut), np.zeros((2, balance.num_parts + 2), np.int64)
    spent = sweeps = cold_sweeps = 0
    while cold_sweeps < 2:
        progress = min(max(spent / work, sweeps / _MAX_SWEEPS), sweeps / _MIN_SWEEPS)
        cold_sweeps += progress >= 1
        luck_draws = _EXPONENTIAL_DRAWS * (0.0 if cold_sweeps else _HOT + (_COLD - _HOT) * progress)
        everyone = sweeps % 8 == 7 or cold_sweeps > 0  # Only prices move a node that has no foreign neighbour.
        stop_if_asked()
        _reprice(market)
        spent += _sweep(nodes, market, luck_draws, mix(stream, sweeps), everyone, link, seen)
        spent, sweeps = spent + _SWEEP_OVERHEAD + market.over.size, sweeps + 1
    return cut
