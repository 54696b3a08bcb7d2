"""One level of the hierarchy: an undirected graph whose rows can be visited.

A *small* level is one array in one task. A larger one is shards in scratch, visited by many tasks. The algorithms
see no difference.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from daskpart.assignment.mincut.numbering import SUB_ROUNDS
from daskpart.graph.ids import offsets_of
from daskpart.runtime.job import Job
from daskpart.runtime.mirror import Mirror
from daskpart.runtime.plan import MIN_TASK_BYTES, Plan
from daskpart.runtime.progress import Advance
from daskpart.runtime.shared import held_if_room
from daskpart.runtime.stopping import stop_if_asked
from daskpart.runtime.tasks import release_freed_memory
from daskpart.storage import files
from daskpart.storage.maps import map_private

# The least budget must hold a small level, since no result may depend on the budget.
SMALL_ENTRIES = 4_000_000
SMALL_NODES = 500_000
# A node with more entries than a shard is stored in pieces, and moves only if balance needs it.
SHARD_ENTRIES = 1 << 19
_TASK_ENTRIES = 1 << 24
_MAX_KEPT_BYTES = 64 << 30  # Each shard is a map, and Linux allows a process 65,530.
# Reading this many entries takes about as long as a round trip through a cluster. A row costs some more.
LIGHT_ENTRIES, _ROW_ENTRIES = 1 << 22, 16

State = dict[str, np.ndarray]


class Rows(NamedTuple):
    """The adjacency of the nodes from `first` on. An edge has an entry at both ends, and may be repeated."""

    first: int
    indptr: np.ndarray
    entries: np.ndarray  # int32: a neighbour, followed by the edge's weight if `stride` is 2.
    stride: int
    piece: int = 0  # 0 for whole rows, else which piece of one node's row this is, from 1.


# Gets some rows, the nodes to visit among them, and the state.
type Visitor[Result] = Callable[[Rows, np.ndarray, State], Result]


def _visit_rows[Result](visitor: Visitor[Result], rows: Rows, span: range, state: State) -> Result:
    stop_if_asked()
    start, stop = max(span.start, rows.first), min(span.stop, rows.first + len(rows.indptr) - 1)
    nodes = np.flatnonzero(state["active"][start:stop]) + start if "active" in state else np.arange(start, stop)
    return visitor(rows, nodes, state)


@dataclass(frozen=True)
class SmallLevel:
    rows: Rows
    degree: np.ndarray
    total_weight: int  # Of all entries: twice that of the edges.

    @classmethod
    def of(cls, degree: np.ndarray, entries: np.ndarray) -> SmallLevel:
        """`entries` is (entries, 2)."""
        rows = Rows(0, offsets_of(degree), entries.reshape(-1), 2)
        return cls(rows, degree.astype(np.int32), int(entries[:, 1].sum(dtype=np.int64)))

    @property
    def num_nodes(self) -> int:
        return len(self.degree)

    @property
    def num_entries(self) -> int:
        return int(self.rows.indptr[-1])

    @contextmanager
    def sharing(self, **state: np.ndarray) -> Iterator[Mirror]:
        yield Mirror(state)

    def visit[Result](self, visitor: Visitor[Result], state: Mirror, span: range | None = None) -> list[Result]:
        """Visit the nodes of `span` (default: all); only those flagged, if the state has an array `active`."""
        return [_visit_rows(visitor, self.rows, range(self.num_nodes) if span is None else span, state.get())]

    def make_room(self) -> None:
        """Nothing to do: one thread does all the work, and reuses what it has freed."""


class Shard(NamedTuple):
    """`indptr` and `entries`, one after the other from byte `offset` of a file."""

    path: str
    offset: int
    first: int
    num_nodes: int
    num_entries: int
    stride: int
    piece: int

    @property
    def num_bytes(self) -> int:
        return 8 * (self.num_nodes + 1) + 4 * self.stride * self.num_entries

    def rows(self, room: int = 0) -> Rows:
        """A process keeps `room` bytes of the level from round to round."""
        return held_if_room(f"{self.path}:{self.offset}", self.num_bytes, room, self._load)

    def _load(self) -> Rows:
        with files.open_read(self.path) as file:
            if files.is_remote(self.path):
                data = np.empty(self.num_bytes, np.uint8)
                files.read_into(file, self.offset, data)
            else:  # Private, to be writable: numba would compile every kernel again for read-only arrays.
                data = map_private(file.fileno(), self.offset, self.num_bytes)
        split = 8 * (self.num_nodes + 1)
        return Rows(self.first, data[:split].view(np.int64), data[split:].view(np.int32), self.stride, self.piece)


class Portion(NamedTuple):
    """One task's share of a level."""

    span: range
    shards: list[Shard]
    room: int

    def visit[Result](self, visitor: Visitor[Result], state: Mirror) -> Iterator[Result]:
        arrays = state.get()
        for shard in self.shards:
            if "active" not in arrays or arrays["active"][shard.first : shard.first + shard.num_nodes].any():
                yield _visit_rows(visitor, shard.rows(self.room), self.span, arrays)


def _visit_portion(visitor: Visitor[Any], state: Mirror, portion: Portion) -> list[Any]:
    return list(portion.visit(visitor, state))


def is_small(num_nodes: int, num_entries: int) -> bool:
    return num_entries <= SMALL_ENTRIES and num_nodes <= SMALL_NODES


def room_for_shards(plan: Plan) -> int:
    """The bytes of a level that a process keeps from round to round."""
    return min(_MAX_KEPT_BYTES, (plan.task_bytes - MIN_TASK_BYTES) * plan.threads)


def num_portions(plan: Plan, num_entries: int) -> int:
    return plan.slots * (1 + num_entries // (_TASK_ENTRIES * plan.slots))


class StoredLevel(NamedTuple):
    folder: str
    shards: list[Shard]
    degree: np.ndarray
    total_weight: int


class ShardedLevel:
    def __init__(self, job: Job, plan: Plan, stored: StoredLevel) -> None:
        self.job, shards = job, stored.shards
        self.folder, self.shards, self.degree, self.total_weight = stored
        self.num_nodes, self.num_entries = len(self.degree), sum(shard.num_entries for shard in shards)
        self._count_round: Advance = lambda: None
        self._firsts = np.array([shard.first for shard in shards])
        self._stops = self._firsts + [shard.num_nodes for shard in shards]
        self._num_bytes = sum(shard.num_bytes for shard in shards)
        self.plan = plan

    @property
    def _spare_bytes(self) -> int:
        """What is left in a process that keeps the whole level."""
        return min(room_for_shards(self.plan), self.plan.driver_spare_bytes) - self._num_bytes

    @property
    def is_small(self) -> bool:
        return is_small(self.num_nodes, self.num_entries)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Show the visits inside as the rounds of one stage."""
        with self.job.progress.stage(name, None) as self._count_round:
            yield
        self._count_round = lambda: None

    @contextmanager
    def sharing(self, **state: np.ndarray) -> Iterator[Mirror]:
        folder = self.job.folder("state")
        yield self.job.mirror(state, folder)
        self.job.free(folder)
        self.job.forget(self.folder)

    def portions(self, span: range | None = None, keep: bool = True) -> list[Portion]:
        span = range(self.num_nodes) if span is None else span
        entries = self.num_entries * len(span) // max(1, self.num_nodes)
        count = num_portions(self.plan, entries)
        portions = []
        for start, stop in pairwise(span.start + len(span) * i // count for i in range(count + 1)):
            shards = self.shards[np.searchsorted(self._stops, start, "right") : np.searchsorted(self._firsts, stop)]
            if start < stop:
                portions.append(Portion(range(start, stop), shards, room_for_shards(self.plan) if keep else 0))
        return portions

    def visit[Result](self, visitor: Visitor[Result], state: Mirror, span: range | None = None) -> list[Result]:
        """As `SmallLevel.visit`. The results come in node order."""
        self._count_round()
        self.make_room()
        task, portions = partial(_visit_portion, visitor, state), self.portions(span)
        if self.job.budget.is_cluster and self._is_light(span or range(self.num_nodes), state.get().get("active")):
            capacity = min(room_for_shards(self.plan), self.plan.driver_spare_bytes)
            return list(chain.from_iterable(task(portion._replace(room=capacity)) for portion in portions))
        state.publish()
        return list(chain.from_iterable(self.job.map("round", task, portions, self.plan, shown=False)))

    def _is_light(self, span: range, active: np.ndarray | None) -> bool:
        """Whether the driver is done with a round sooner than a cluster could be asked for it."""
        if files.is_remote(self.folder):  # Shards are fetched whole.
            return self._spare_bytes >= 0 and self.num_entries <= SUB_ROUNDS * LIGHT_ENTRIES
        degree = self.degree[span.start : span.stop]
        if active is not None:
            if np.count_nonzero(active := active[span.start : span.stop]) * _ROW_ENTRIES > LIGHT_ENTRIES:
                return False
            degree = degree[active]
        return int(degree.sum(dtype=np.int64)) + len(degree) * _ROW_ENTRIES <= LIGHT_ENTRIES

    def make_room(self) -> None:
        """The driver and the tasks take turns at large temporary arrays. A tight budget cannot hold both."""
        if self._spare_bytes < 2 * MIN_TASK_BYTES + 32 * self.num_nodes:
            release_freed_memory()


Level = SmallLevel | ShardedLevel
