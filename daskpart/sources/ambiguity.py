"""Input with two plausible readings is an error, except in `verify`: there, the output has selected one already."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from daskpart.errors import InputError

_messages: ContextVar[list[str] | None] = ContextVar("ambiguity_messages", default=None)


@contextmanager
def collect_ambiguities() -> Iterator[list[str]]:
    """Make `report_ambiguity` append to the yielded list instead of raising."""
    messages: list[str] = []
    with _messages.set(messages):
        yield messages


def is_ambiguity_an_error() -> bool:
    return _messages.get() is None


def report_ambiguity(error: InputError) -> None:
    """Raise `error`, unless ambiguities are collected. Then the caller continues with its default reading."""
    if (messages := _messages.get()) is None:
        raise error
    messages.append(str(error))
