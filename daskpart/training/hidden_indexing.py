"""Builds the index of hidden edges for a set of masks, once per graph, in one process or across ranks."""

import json
import threading
import time
from collections.abc import Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

import numpy as np

from daskpart.jit import random_stream
from daskpart.training.exchange import Exchange
from daskpart.training.held import HELD_OUT_REQUEST, INDEX_STATUS_REQUEST, NO_MASKS, HeldParts
from daskpart.training.hidden_edges import (
    MaskNames,
    RecordsBySource,
    find_hidden_edges,
    get_record_dtype,
    resolve_mask_names,
    scan_held_out,
)

_POLL_SECONDS = 0.02


class LocalIndexer:
    """For a process that maps every part."""

    def __init__(self, local_parts: HeldParts) -> None:
        self._local_parts = local_parts
        self._complete_keys = {NO_MASKS}

    def ensure_index(self, hidden_masks: MaskNames) -> int:
        """Index the edges that `hidden_masks` hides, unless that is done. Return the `mask_key` of the index."""
        mask_names = resolve_mask_names(self._local_parts.parts, hidden_masks)
        mask_key = _compute_mask_key(mask_names)
        if mask_key not in self._complete_keys:
            self._build_index(mask_names)
            self._complete_keys.add(mask_key)
        return mask_key

    def _build_index(self, mask_names: tuple[str, ...]) -> None:
        incoming = [scan_held_out(part, mask_names) for part in self._local_parts.parts]
        self._store_index(mask_names, incoming, RecordsBySource(self._local_parts.manifest, incoming))

    def _store_index(self, mask_names: tuple[str, ...], incoming: list[np.ndarray], outgoing: RecordsBySource) -> None:
        """`incoming` has the held-out edges of each mapped part, and `outgoing` all that start in a mapped part."""
        index = {}
        for part, records in zip(self._local_parts.parts, incoming, strict=True):
            hidden = find_hidden_edges(part, records, outgoing.get_records(range(part.part_id, part.part_id + 1)))
            if hidden is not None:
                index[part.part_id] = hidden
        self._local_parts.hidden_edges[_compute_mask_key(mask_names)] = index


@dataclass
class _IndexTask:
    completion: Future[None] = field(default_factory=Future)
    held_out: RecordsBySource | None = None  # This rank's, from the end of its scan until every peer has its index.


class DistributedIndexer(LocalIndexer):
    """For a rank that maps only its own parts.

    The reverse of a held-out edge belongs to the owner of that edge's source, so each rank needs records from every
    peer. Creating a sampler is not a collective call. The first request that names a set of masks therefore starts a
    background thread on the rank that receives it. Requests never wait for that thread, which would deadlock or
    exceed the timeout: the reply is empty until the result exists, and the requester polls.
    """

    def __init__(self, local_parts: HeldParts, exchange: Exchange, peers: Sequence[int]) -> None:
        super().__init__(local_parts)
        self._exchange, self._peers = exchange, peers
        self._tasks: dict[tuple[str, ...], _IndexTask] = {}
        self._lock = threading.Lock()

    def handle_request(self, request: np.ndarray) -> np.ndarray:
        """Return the reply to any request from a peer."""
        if request[0] not in (HELD_OUT_REQUEST, INDEX_STATUS_REQUEST):
            return self._local_parts.answer(request)
        task = self._start_task(tuple(json.loads(bytes(request[3:].tolist()))))
        if is_complete := task.completion.done():
            task.completion.result()  # Raises the thread's error.
        ready = np.ones(1, get_record_dtype(self._local_parts.manifest))
        if request[0] == HELD_OUT_REQUEST and task.held_out is not None:
            return np.concatenate((ready, task.held_out.get_records(range(request[1], request[2])).reshape(-1)))
        return ready if request[0] == INDEX_STATUS_REQUEST and is_complete else ready[:0]

    def _build_index(self, mask_names: tuple[str, ...]) -> None:
        task = self._start_task(mask_names)
        task.completion.result()
        self._poll_peers(INDEX_STATUS_REQUEST, mask_names)
        task.held_out = None

    def _start_task(self, mask_names: tuple[str, ...]) -> _IndexTask:
        with self._lock:
            if mask_names not in self._tasks:
                self._tasks[mask_names] = task = _IndexTask()
                threading.Thread(target=self._run_task, args=(task, mask_names), daemon=True).start()
            return self._tasks[mask_names]

    def _run_task(self, task: _IndexTask, mask_names: tuple[str, ...]) -> None:
        try:
            incoming = [scan_held_out(part, mask_names) for part in self._local_parts.parts]
            task.held_out = RecordsBySource(self._local_parts.manifest, incoming)
            pieces = [task.held_out.get_records(self._local_parts.numbers)]
            pieces += [reply.reshape(-1, 3) for reply in self._poll_peers(HELD_OUT_REQUEST, mask_names)]
            self._store_index(mask_names, incoming, RecordsBySource(self._local_parts.manifest, pieces))
        except BaseException as error:
            task.completion.set_exception(error)
        else:
            task.completion.set_result(None)

    def _poll_peers(self, request_type: int, mask_names: tuple[str, ...]) -> list[np.ndarray]:
        """Repeat the request until every peer is ready. Return the replies without their leading ready flag."""
        part_ids, dtype = self._local_parts.numbers, get_record_dtype(self._local_parts.manifest)
        request = np.array([request_type, part_ids.start, part_ids.stop, *json.dumps(mask_names).encode()], np.int64)
        results: dict[int, np.ndarray] = {}
        while True:
            replies, _ = self._exchange.ask({p: request for p in self._peers if p not in results}, lambda: None)
            results |= {peer: reply.view(dtype)[1:] for peer, reply in replies.items() if len(reply)}
            if len(results) == len(self._peers):
                return list(results.values())
            time.sleep(_POLL_SECONDS)


def _compute_mask_key(mask_names: tuple[str, ...]) -> int:
    """Return an integer that identifies `mask_names` on every rank."""
    return random_stream(0, *mask_names) if mask_names else NO_MASKS
