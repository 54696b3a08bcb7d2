"""Jet refinement (Gilbert, Madduri, Boman and Rajamanickam, 2024).

Each round moves many nodes at once, some at a loss and without regard to balance, then restores the balance. The
best balanced state wins.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from daskpart.assignment.mincut.level import Rows, State
from daskpart.assignment.mincut.ratings import Ratings
from daskpart.assignment.mincut.rebalancing import rebalance, settle
from daskpart.jit import mix, plain_kernel, signed, unsigned
from daskpart.prefetching import prefetch_rows

# A node is nominated if its move would lose at most this share of its links inside its part.
_LOSS_SHARE = 0.25
_MIN_GAIN = 0.002
# How far past its cap a round may fill a part, in average parts. More is costlier to undo than it gains.
_OVERSHOOT = 0.05
_THINNING_PASSES = 12
_REBALANCING_ROUNDS = 3
_CLOSE_EXCESS = 0.002
# A round whose moved nodes have more entries than this uses up twice the patience.
_COSTLY_ENTRIES = 1 << 20


@plain_kernel
def _nominate(
    part: np.ndarray, target: np.ndarray, gain: np.ndarray, inside: np.ndarray, starved: np.ndarray,
    active: np.ndarray, planned: np.ndarray,
) -> None:  # fmt: skip
    for node in range(len(part)):
        active[node] = (
            (target[node] >= 0) & (-gain[node] <= _LOSS_SHARE * inside[node]) & (not starved[unsigned(part[node])])
        )
        planned[node] = target[node] if active[node] else part[node]


@plain_kernel
def _confirm_moves(
    nodes: np.ndarray, first: int, indptr: np.ndarray, entries: np.ndarray, stride: int,
    part: np.ndarray, planned: np.ndarray, gain: np.ndarray, salt: int, confirmed: np.ndarray,
) -> None:  # fmt: skip
    """A move stands if it loses nothing once the nominated neighbours with greater gains have moved."""
    for i in range(len(nodes)):
        prefetch_rows(part, nodes, i, first, indptr, entries, stride)
        prefetch_rows(planned, nodes, i, first, indptr, entries, stride)
        node, total = nodes[i], 0
        source, target = part[node], planned[node]
        for e in range(indptr[node - first], indptr[node - first + 1]):
            other = unsigned(entries[unsigned(e * stride)])
            where = part[other]
            if planned[other] != where and (
                (gain[other] > gain[node]) | ((gain[other] == gain[node]) & (signed(other) * salt < node * salt))
            ):
                where = planned[other]
            weight = entries[unsigned(2 * e + 1)] if stride == 2 else 1
            total += weight * (signed(where == target) - signed(where == source))
        confirmed[i] = total >= 0


def _confirm(salt: int, rows: Rows, nodes: np.ndarray, state: State) -> np.ndarray:
    confirmed = np.empty(len(nodes), bool)
    _confirm_moves(nodes, *rows[:4], state["part"], state["planned"], state["gain"], salt, confirmed)
    return nodes[confirmed].astype(np.int32)


@plain_kernel
def _thin(
    nodes: np.ndarray, part: np.ndarray, planned: np.ndarray, weights: np.ndarray, over: np.ndarray, kept: np.ndarray
) -> None:
    """Call off moves into overfull parts, in the order given. That can overfill their source, hence the passes."""
    for i in range(len(nodes)):
        for c in range(weights.shape[1]):
            over[part[nodes[i]], c] -= weights[nodes[i], c]
            over[planned[nodes[i]], c] += weights[nodes[i], c]
    for _ in range(_THINNING_PASSES):
        called_off = 0
        for i in range(len(nodes)):
            node, overfills = nodes[i], False
            for c in range(weights.shape[1] * kept[i]):
                overfills |= (weights[node, c] > 0) & (over[planned[node], c] > 0)
            if overfills:
                kept[i], called_off = False, called_off + 1
                for c in range(weights.shape[1]):
                    over[part[node], c] += weights[node, c]
                    over[planned[node], c] -= weights[node, c]
        if called_off == 0:
            break


@plain_kernel
def _key_by_worth(
    nodes: np.ndarray, gain: np.ndarray, weights: np.ndarray, price: np.ndarray, keys: np.ndarray
) -> None:
    """The gain for each unit of bulk in the high half, and the node in the low: such keys sort in place."""
    for i in range(len(nodes)):
        bulk = 1e-20
        for c in range(len(price)):
            bulk += weights[nodes[i], c] * price[c]
        bits = signed(np.float32(gain[nodes[i]] / bulk).view(np.int32))
        keys[i] = (bits ^ (bits >> 31 & 0x7FFFFFFF)) << 32 | nodes[i]


def _within_reach(ratings: Ratings, cap: np.ndarray, nodes: np.ndarray, planned: np.ndarray) -> np.ndarray:
    """Without this, a community that spans many parts would fall into one of them in a single round."""
    keys = np.empty(len(nodes), np.int64)
    _key_by_worth(nodes, ratings.gain, ratings.weights, ratings.balance.price(), keys)
    keys.sort()
    nodes = keys.astype(np.int32)
    del keys
    over = ratings.load - cap - np.ceil(_OVERSHOOT * ratings.balance.share).astype(np.int64)
    kept = np.ones(len(nodes), bool)
    _thin(nodes, ratings.part, planned, ratings.weights, over, kept)
    return nodes[kept]


def _jet_round(ratings: Ratings, cap: np.ndarray, locked: np.ndarray, stream: int) -> np.ndarray:
    """Returns the nodes that moved. They are `locked` for the next round, or they would move straight back."""
    active, planned = ratings.active, ratings.state.get()["planned"]
    _nominate(
        ratings.part,
        ratings.target,
        ratings.gain,
        ratings.inside,
        ratings.balance.starved(ratings.load),
        active,
        planned,
    )
    active[locked], planned[locked] = False, ratings.part[locked]
    moved = np.concatenate([locked[:0], *ratings.level.visit(partial(_confirm, stream | 1), ratings.state)])
    active[:] = False
    moved = _within_reach(ratings, cap, moved, planned)
    ratings.move(moved, planned[moved])
    return moved


def refine(ratings: Ratings, patience: int, stream: int) -> None:
    """Balance the parts, then go on until `patience` rounds in a row have gained next to nothing."""
    cap = settle(ratings)
    best_part, best_cut = ratings.part.copy(), ratings.cut
    locked, fruitless, mark = np.empty(0, np.int32), 0, best_cut
    while fruitless < patience and best_cut > 0:
        stream = mix(stream, 0)
        locked = _jet_round(ratings, cap, locked, stream)
        fruitless += 1 + int(ratings.level.degree[locked].sum(dtype=np.int64) > _COSTLY_ENTRIES)
        if rebalance(ratings, cap, _REBALANCING_ROUNDS) and ratings.cut <= best_cut:
            best_part[:], best_cut = ratings.part, ratings.cut
        # With many parts that are each full in something, the last of the excess is left for the end.
        is_close = replace(ratings.balance, cap=cap).excess(ratings.load) <= _CLOSE_EXCESS * len(cap)
        if is_close and ratings.cut < (1 - _MIN_GAIN) * mark:
            fruitless, mark = 0, ratings.cut
    if ratings.cut < best_cut:
        settle(ratings)
    if ratings.cut >= best_cut or (ratings.load > cap).any():
        ratings.restore(best_part)
