"""The errors that daskpart raises on purpose. Their messages are written for the user."""


class DaskpartError(Exception):
    """A failure that one message explains; the command line shows no traceback for it."""

    exit_code = 1


class InputError(DaskpartError, ValueError):
    """A wrong call or bad input."""

    exit_code = 2


class IdError(InputError, IndexError):
    """An ID outside the range that a look-up covers."""


class DamagedOutputError(DaskpartError):
    """An output that is not what its manifest or its source says."""


class StorageError(DaskpartError):
    """An object store that failed or cannot be reached. It says nothing about the files on it."""


class StorageAccessError(StorageError):
    """An object store that was named or set up wrongly: its bucket, its keys or their permissions."""

    exit_code = 2


def flag(option: str) -> str:
    """How messages spell a keyword option."""
    return "--" + option.replace("_", "-")
