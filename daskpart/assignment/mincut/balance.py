"""How much of each constraint a part may hold."""

from dataclasses import dataclass, replace

import numpy as np

from daskpart.jit import plain_kernel, signed

STARVED_SHARE = 0.7


@plain_kernel
def _add_up(weights: np.ndarray, owner: np.ndarray, most: int, sums: np.ndarray) -> None:
    for node in range(len(owner)):
        for c in range(weights.shape[1]):
            sums[owner[node], c] = min(most, signed(sums[owner[node], c]) + weights[node, c])


def sum_weights(weights: np.ndarray, owner: np.ndarray, count: int, dtype: type = np.int64) -> np.ndarray:
    """(count, constraints): the weights of the nodes of each owner."""
    sums: np.ndarray = np.zeros((count, weights.shape[1]), dtype)
    _add_up(weights, owner.astype(np.int32, copy=False), np.iinfo(dtype).max, sums)
    return sums


def capacity(totals: np.ndarray, parts: int, imbalance: float) -> np.ndarray:
    """Within the tolerance, or the average rounded up where whole items leave no choice."""
    return np.maximum(np.floor(totals * (1 + imbalance) / parts).astype(np.int64), -(-totals // parts))


@dataclass(frozen=True)
class Balance:
    """Parts come in groups of `fanout`, and a node never leaves its group. The first cut has one group."""

    fanout: int
    share: np.ndarray  # (parts, constraints): an exactly even share.
    cap: np.ndarray
    is_count: np.ndarray  # Constraints that count nodes, which can always be met.
    is_final: bool = True  # False on a coarse level, where a near miss does no harm.

    @classmethod
    def of(cls, group_totals: np.ndarray, fanout: int, imbalance: float, is_count: np.ndarray) -> Balance:
        totals = np.repeat(group_totals, fanout, axis=0)
        return cls(fanout, totals / fanout, capacity(totals, fanout, imbalance), is_count)

    @property
    def num_parts(self) -> int:
        return len(self.cap)

    def with_slack(self, slack: np.ndarray) -> Balance:
        """For a coarse level, whose nodes are too heavy to fill a part exactly."""
        return replace(self, cap=np.maximum(self.cap, (self.share + slack).astype(np.int64)), is_final=False)

    def price(self, counts_first: bool = False) -> np.ndarray:
        """What a unit of each constraint's excess costs."""
        return np.where(self.is_count & counts_first, 1000.0, 1.0) / self.share.mean(axis=0).clip(min=1e-9)

    def excess(self, load: np.ndarray, counts_first: bool = False) -> float:
        return float(((load - self.cap).clip(min=0) * self.price(counts_first)).sum())

    def starved(self, load: np.ndarray) -> np.ndarray:
        """Parts that give no more nodes away. Caps alone would let many slightly full parts empty the others."""
        return (load * self.price()).sum(axis=1) < STARVED_SHARE * (self.share * self.price()).sum(axis=1)

    def imbalance(self, load: np.ndarray) -> float:
        return float((load / np.ceil(self.share).clip(min=1)).max(initial=1.0))
