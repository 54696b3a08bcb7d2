"""Requests between ranks, over a Gloo group of their own.

A thread for each peer answers its requests, whatever the rank's main thread is doing. So ranks need not keep in
step, and one that waits in DDP's all-reduce still serves.
"""

import atexit
import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist

from daskpart.errors import DaskpartError, InputError

# A message is its size in bytes, then those bytes. A failure's size is negative; so are the signals, which are bare.
_REQUEST, _REPLY, _NEVER_SENT = range(3)
_PING, _STOP, _DONE = -1, -2, -3  # `_DONE - n` says that the sender has closed, after n gathers.
_POLL = timedelta(seconds=0.1)
_FOREVER = timedelta(days=3650)


class PeerError(DaskpartError):
    """Another rank has died, failed or stopped answering."""


class Exchange:
    """Every rank must create it, and every rank must close it."""

    def __init__(self, timeout: float) -> None:
        if not dist.is_initialized():
            raise InputError("Call torch.distributed.init_process_group before opening a distributed graph.")
        self.rank, self.num_ranks = dist.get_rank(), dist.get_world_size()
        self._timeout, self._process = timedelta(seconds=timeout), os.getpid()
        with self._talking_to(None):  # Until the group exists, a slow rank cannot be told from a dead one.
            self._group: Any = dist.new_group(backend="gloo", timeout=max(self._timeout, dist.default_pg_timeout))
        self._group.set_timeout(_FOREVER)  # In a gather, `_watch_peers` detects a frozen rank.
        self.answer: Callable[[np.ndarray], np.ndarray]  # Set it before the gather that lets peers send requests.
        self._asking = threading.Lock()
        self._is_done = {peer: threading.Event() for peer in range(self.num_ranks) if peer != self.rank}
        self._servers = [threading.Thread(target=self._serve, args=(peer,), daemon=True) for peer in self._is_done]
        self._gathers = 0
        self._gathers_when_done: dict[int, int] = {}
        self._is_open = True
        atexit.register(self.abort)
        for server in self._servers:
            server.start()

    def ask[Result](
        self, requests: dict[int, np.ndarray], meanwhile: Callable[[], Result]
    ) -> tuple[dict[int, np.ndarray], Result]:
        """Each peer's reply as bytes, and the result of the work done while they are at it."""
        with self._asking, self._in_use():
            sent = {}
            for peer, request in requests.items():
                with self._talking_to(peer):
                    sent[peer] = self._send(peer, _REQUEST, request.nbytes, request)
            result, replies = meanwhile(), {}
            for peer, sends in sent.items():
                with self._talking_to(peer):
                    size, replies[peer] = self._receive(peer, _REPLY, self._timeout)
                    _wait(sends, self._timeout)
                if size < 0:
                    raise PeerError(f"Rank {peer} could not answer: {replies[peer].tobytes().decode()}")
        return replies, result

    def gather(self, value: int) -> list[int]:
        """Every rank's value. Every rank must call this."""
        values = [torch.zeros(1, dtype=torch.int64) for _ in range(self.num_ranks)]
        with self._in_use(), self._talking_to(None):
            self._gathers += 1
            work: Any = dist.all_gather(values, torch.tensor([value]), self._get_group(), async_op=True)
            self._watch_peers(work)
            work.wait()
        return [int(value) for value in values]

    def _watch_peers(self, work: Any) -> None:
        """Until the gather ends. Gloo would wait forever for a peer that has frozen, or has closed instead."""
        last_ping = time.monotonic()
        while not work.is_completed():
            with suppress(RuntimeError):  # This timeout drops no connection, and a failure is raised again later.
                work.wait(_POLL)
            for peer, gathers in self._gathers_when_done.copy().items():
                if gathers < self._gathers:
                    raise InputError(
                        f"Rank {self.rank} is creating a loader, but rank {peer} has closed the graph. Create it on "
                        "every rank, or pass lockstep=False."
                    )
            if time.monotonic() - last_ping > self._timeout.total_seconds() / 2:
                self._signal(_PING, *self._is_done)
                last_ping = time.monotonic()

    def close(self) -> None:
        """Serve until every peer has closed too, for as long as they show signs of life."""
        if not self._is_open:
            return
        with self._in_use():  # Without `_asking`: a background thread may need to send requests on a peer's behalf.
            self._signal(_DONE - self._gathers, *self._is_done)
            for peer, is_done in self._is_done.items():
                while not is_done.wait(self._timeout.total_seconds() / 2):
                    self._signal(_PING, peer)
            self._signal(_STOP, *self._is_done)
            self._end()

    def abort(self) -> None:
        """Leave at once. Peers that still need this rank get an error."""
        if not self._is_open or os.getpid() != self._process:
            return
        for peer in self._is_done:
            # Gloo has no call to hang up, but it drops all of a group's connections when a wait times out.
            with suppress(RuntimeError):
                self._get_group().recv([torch.zeros(1)], peer, _NEVER_SENT).wait(timedelta(milliseconds=1))
        self._end()

    def _end(self) -> None:
        self._is_open = False
        atexit.unregister(self.abort)
        for server in self._servers:
            server.join(self._timeout.total_seconds())
        with suppress(ValueError, AssertionError, RuntimeError):  # The user or another thread has destroyed it already.
            dist.destroy_process_group(self._get_group())
        # Its destructor joins Gloo's threads, and would deadlock if the garbage collector ran it in a forked worker.
        self._group = None

    def _get_group(self) -> Any:
        """Return the Gloo group. Raise RuntimeError, as Gloo does, if another thread has ended the exchange."""
        if (group := self._group) is None:
            raise RuntimeError("The process group has been destroyed.")
        return group

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        """After a failure midway, a later call would take the replies to this one for its own."""
        if os.getpid() != self._process:
            raise InputError("A DataLoader worker cannot reach other ranks. Use num_workers=0, or all_parts=True.")
        if not self._is_open:
            raise InputError("The graph has been closed, or has lost a peer. Open it again on every rank.")
        try:
            yield
        except BaseException:
            self.abort()
            raise

    @contextmanager
    def _talking_to(self, peer: int | None) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            raise PeerError(
                f"Rank {self.rank} lost {'a peer' if peer is None else f'rank {peer}'}: it died, timed out, or ended "
                "without closing the graph. Look at its log, and open the graph in a `with` block."
            ) from error

    def _send(self, peer: int, tag: int, size: int, content: np.ndarray | None = None) -> list[Any]:
        pieces = [np.array([size])] + ([content.reshape(-1)] if content is not None and content.size else [])
        return [self._get_group().send([torch.from_numpy(piece.view(np.uint8))], peer, tag) for piece in pieces]

    def _receive(self, peer: int, tag: int, timeout: timedelta) -> tuple[int, np.ndarray]:
        header = np.empty(1, np.int64)
        self._get_group().recv([torch.from_numpy(header)], peer, tag).wait(timeout)
        size = int(header[0])
        content = np.empty(abs(size) if tag == _REPLY else max(0, size), np.uint8)
        if len(content):
            self._get_group().recv([torch.from_numpy(content)], peer, tag).wait(timeout)
        return size, content

    def _signal(self, signal: int, *peers: int) -> None:
        for peer in peers:
            with self._asking, self._talking_to(peer):
                _wait(self._send(peer, _REQUEST, signal), self._timeout)
                if signal == _PING:
                    self._receive(peer, _REPLY, self._timeout)

    def _serve(self, peer: int) -> None:
        with suppress(RuntimeError):  # The connection is gone. The main thread finds out when it next uses it.
            while (message := self._receive(peer, _REQUEST, _FOREVER))[0] != _STOP:
                if message[0] <= _DONE:
                    self._gathers_when_done[peer] = _DONE - message[0]
                    self._is_done[peer].set()
                else:
                    reply = (0, None) if message[0] == _PING else _reply(self.answer, message[1])
                    _wait(self._send(peer, _REPLY, *reply), _FOREVER)
        self._is_done[peer].set()


def _reply(answer: Callable[[np.ndarray], np.ndarray], request: np.ndarray) -> tuple[int, np.ndarray]:
    try:
        reply = answer(request.view(np.int64))
        return reply.nbytes, reply
    except Exception as error:
        text = np.frombuffer(bytearray(repr(error).encode(errors="replace")), np.uint8)
        return -len(text), text


def _wait(sends: list[Any], timeout: timedelta) -> None:
    for send in sends:
        send.wait(timeout)
