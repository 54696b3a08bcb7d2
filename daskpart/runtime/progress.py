"""Progress on stderr: a bar for each stage on a terminal, plain lines otherwise. Or events for a callback."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

# A log of a long stage shows that it lives.
_LINE_SECONDS = 30.0

Advance = Callable[[], None]
_Show = Callable[[int], None]


@dataclass(frozen=True)
class ProgressEvent:
    """What a `progress=` callback receives when a stage starts, and whenever `completed` grows."""

    stage: str
    completed: int
    total: int | None  # None for a stage of rounds, whose number is not known in advance.


ProgressCallback = Callable[[ProgressEvent], object]


def _steps(done: int, total: int | None) -> str:
    return f"{done:,} rounds" if total is None else f"{done:,} of {total:,}"


class Progress:
    def __init__(self, progress: bool | ProgressCallback) -> None:
        self._callback = progress if callable(progress) else lambda _: None
        self._enabled = not callable(progress) and bool(progress)
        self.seconds: dict[str, float] = {}
        self.warnings: list[str] = []

    def say(self, line: str) -> None:
        if self._enabled:
            print(line, file=sys.stderr, flush=True)

    def warn(self, line: str) -> None:
        """For what the user must learn even with progress off."""
        self.warnings.append(line)
        print(f"warning: {line}", file=sys.stderr, flush=True)

    def add_seconds(self, stage: str, seconds: float) -> None:
        self.seconds[stage] = round(self.seconds.get(stage, 0.0) + seconds, 3)

    @contextmanager
    def stage(self, name: str, total: int | None) -> Iterator[Advance]:
        """Call the result after each step. A `total` of None is for rounds that go on while they gain."""
        start, done = time.perf_counter(), 0

        def advance() -> None:
            nonlocal done
            done += 1
            show(done)
            self._callback(ProgressEvent(name, done, total))

        self._callback(ProgressEvent(name, 0, total))
        with (self._bar if self._enabled and sys.stderr.isatty() else self._lines)(name, total) as show:
            yield advance
        if total is not None and done < total:
            self._callback(ProgressEvent(name, total, total))
        elapsed = time.perf_counter() - start
        self.add_seconds(name, elapsed)
        self.say(f"{name}: {_steps(total or done, total)} done in {elapsed:.2f} s")

    @contextmanager
    def _lines(self, name: str, total: int | None) -> Iterator[_Show]:
        last_line = time.perf_counter()

        def show(done: int) -> None:
            nonlocal last_line
            if time.perf_counter() - last_line > _LINE_SECONDS:
                last_line = time.perf_counter()
                self.say(f"{name}: {_steps(done, total)}")

        yield show

    @contextmanager
    def _bar(self, name: str, total: int | None) -> Iterator[_Show]:
        from rich import progress as rich
        from rich.console import Console

        label = rich.TextColumn("{task.description}", markup=False)
        columns = (label, rich.BarColumn(), rich.MofNCompleteColumn(), rich.TimeElapsedColumn())
        with rich.Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(name, total=total)
            yield lambda done: bar.update(task, completed=done)
