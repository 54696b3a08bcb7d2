"""Takes each ID to the part that owns it: mapped here, or held by another rank."""

from dataclasses import dataclass

import numpy as np

from daskpart.training.exchange import Exchange
from daskpart.training.held import (
    HeldParts,
    Neighbours,
    Wanted,
    as_words,
    encode_is_hidden_request,
    rows_request,
    sample_request,
)
from daskpart.training.kernels import copy_rows, group_by_part


@dataclass
class Traffic:
    """Nodes and edges whose features were fetched, by where they came from."""

    local_rows: int = 0
    cached_rows: int = 0
    remote_rows: int = 0


class Reach:
    """`remote` gives the parts that each peer serves, and is empty if all parts are held."""

    def __init__(self, held: HeldParts, exchange: Exchange | None, remote: dict[int, range]) -> None:
        self.held, self.exchange, self.remote = held, exchange, remote
        self.traffic = Traffic()

    def sample(
        self, nodes: np.ndarray, fanouts: np.ndarray, stream: int, mask_key: int
    ) -> tuple[np.ndarray, list[Neighbours]]:
        """The positions of `nodes` in the order in which the pieces answer for them: by part, wherever that is."""
        nodes, positions, starts = group_by_part(nodes, self.held.manifest.ranges["node"].part_offsets)
        spans, own = self._spans(starts), _span(starts, self.held.numbers)
        if self.exchange is None or not spans:
            return positions, self.held.sample(nodes, fanouts, stream, mask_key)
        requests = {peer: sample_request(nodes[span], fanouts, stream, mask_key) for peer, span in spans.items()}
        replies, local = self.exchange.ask(requests, lambda: self.held.sample(nodes[own], fanouts, stream, mask_key))
        pieces = [self.held.neighbours_in(replies[peer], span.stop - span.start) for peer, span in spans.items()]
        before = sum(span.start < own.start for span in spans.values())
        return positions, pieces[:before] + local + pieces[before:]

    def fetch(self, wanted: Wanted, ids: np.ndarray) -> list[np.ndarray]:
        """Each feature's rows for the per-type `ids`."""
        held, stored = self.held, self.held.stored(wanted)
        results = [np.empty((len(ids), *own.row_shape), own.dtype) for own in stored]
        outs = list(map(as_words, results, stored, strict=False))
        ids, positions, starts = group_by_part(ids, held.manifest.ranges[wanted.kind].per_type_offsets[wanted.type_id])
        own, missing = _span(starts, held.numbers), {}
        self.traffic.local_rows += own.stop - own.start
        for peer, span in self._spans(starts).items():
            absent, places = held.copy_cached(wanted, ids[span], outs, positions[span])
            self.traffic.cached_rows += span.stop - span.start - len(absent)
            self.traffic.remote_rows += len(absent)
            if len(absent):
                missing[peer] = absent, places
        if self.exchange is None or not missing:
            held.copy(wanted, ids[own], outs, positions[own])
            return results
        requests = {peer: rows_request(wanted, absent) for peer, (absent, _) in missing.items()}
        replies, _ = self.exchange.ask(requests, lambda: held.copy(wanted, ids[own], outs, positions[own]))
        for peer, (_, places) in missing.items():
            for rows, out in zip(held.rows_in(replies[peer], wanted, len(places)), outs, strict=True):
                copy_rows(rows, np.arange(len(places)), 0, out, places)
        return results

    def is_hidden(self, edge_ids: np.ndarray, mask_key: int) -> np.ndarray:
        """Return a boolean for each of the global `edge_ids`."""
        edge_ids, positions, starts = group_by_part(edge_ids, self.held.manifest.ranges["edge"].part_offsets)
        spans, local_span = self._spans(starts), _span(starts, self.held.numbers)
        is_hidden = np.empty(len(edge_ids), bool)
        is_hidden[positions[local_span]] = self.held.is_hidden(edge_ids[local_span], mask_key)
        if self.exchange is not None and spans:
            requests = {peer: encode_is_hidden_request(edge_ids[span], mask_key) for peer, span in spans.items()}
            for peer, reply in self.exchange.ask(requests, lambda: None)[0].items():
                is_hidden[positions[spans[peer]]] = reply
        return is_hidden

    def _spans(self, starts: np.ndarray) -> dict[int, slice]:
        spans = {peer: _span(starts, parts) for peer, parts in self.remote.items()}
        return {peer: span for peer, span in spans.items() if span.stop > span.start}


def _span(starts: np.ndarray, parts: range) -> slice:
    return slice(int(starts[parts.start]), int(starts[parts.stop]))
