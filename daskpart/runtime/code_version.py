"""Identifies this installation's code. The version number does not: every commit between two releases shares it."""

import os
from hashlib import blake2b

from daskpart.version import __version__


def _hash_source_files() -> str:
    """Hash the importable modules only: editors and archivers leave files such as `.#api.py` and `._api.py`."""
    digest = blake2b(digest_size=8)
    for directory, subdirectories, names in os.walk(os.path.dirname(os.path.dirname(__file__))):
        subdirectories[:] = sorted(name for name in subdirectories if name.isidentifier() and name != "__pycache__")
        for name in sorted(names):
            if name.endswith(".py") and name.removesuffix(".py").isidentifier():
                with open(os.path.join(directory, name), "rb", buffering=0) as file:
                    digest.update(file.read())
    return digest.hexdigest()


# Computed on import, so that a process whose files are upgraded under it keeps reporting the code that it loaded.
CODE_VERSION = f"{__version__}+{_hash_source_files()}"
