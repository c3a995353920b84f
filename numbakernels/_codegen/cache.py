"""The disk cache of machine code.

Numba's own cache overlooks edits to a callee and has an unlocked index. Here the directory is named
by everything that shapes the code, and each entry is one checksummed file that appears atomically.
"""

import contextlib
import functools
import hashlib
import marshal
import os
import re
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import llvmlite
import numba

from . import interrupts
from .cpu import PATHS, vector_path
from .numba_internals import target_identity, user_cache_dir

_CHECKSUM_BYTES = 32
_DIRECTORY_NAME = re.compile(rf"({'|'.join(PATHS)})-[0-9a-f]{{20}}")
_UNUSED_SECONDS = 30 * 24 * 3600
# They shape the prange driver, which goes through Numba's own pipeline.
_CODE_SETTINGS = ("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK", "DEBUGINFO_DEFAULT")


def _sources(folder: Traversable) -> Iterator[bytes]:
    """The whole package, so that nothing that shapes machine code can be overlooked."""
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.name.endswith((".py", ".pyc")):
            yield entry.read_bytes()
        elif entry.is_dir() and entry.name != "__pycache__":
            yield from _sources(entry)


def _source_digest() -> str:
    return hashlib.sha256(b"".join(_sources(resources.files(__name__.rsplit(".", 2)[0])))).hexdigest()


# Read at import: a later edit must not file this process's code under the new sources.
_SOURCES = _source_digest()


def _root() -> Path:
    if chosen := os.environ.get("NUMBAKERNELS_CACHE_DIR"):
        return Path(chosen)
    if numbas := getattr(numba.config, "CACHE_DIR", ""):
        return Path(numbas, "numbakernels")
    return Path(user_cache_dir("numbakernels", appauthor=False))


@functools.cache
@interrupts.held()
def directory() -> Path:
    path, target = vector_path(), target_identity()
    settings = [repr(getattr(numba.config, name, None)) for name in _CODE_SETTINGS]
    identity = (_SOURCES, path, target, settings, numba.__version__, llvmlite.__version__, sys.version_info[:2])
    return _root().absolute() / f"{path.isa}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:20]}"


@functools.cache
def _prune_once() -> None:
    """Each process stamps the directory that it uses. The root may be the user's own, so other names are left alone."""
    with contextlib.suppress(OSError):
        os.utime(directory())
    with contextlib.suppress(OSError):
        for other in directory().parent.iterdir():
            if _DIRECTORY_NAME.fullmatch(other.name) and time.time() - other.stat().st_mtime > _UNUSED_SECONDS:
                shutil.rmtree(other, ignore_errors=True)


def read(name: str) -> Any:
    """The entry, or None if it is missing or damaged."""
    _prune_once()
    try:
        content = (directory() / name).read_bytes()
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return marshal.loads(payload) if hashlib.sha256(payload).digest() == checksum else None


def write(name: str, entry: Any) -> None:
    """Does nothing where the disk is full or read-only: the next process compiles again."""
    payload, draft = marshal.dumps(entry), directory() / f"{uuid.uuid4().hex}.draft"
    with contextlib.suppress(OSError):
        directory().mkdir(parents=True, exist_ok=True)
        try:
            draft.write_bytes(hashlib.sha256(payload).digest() + payload)
            draft.replace(directory() / name)
        finally:
            draft.unlink(missing_ok=True)
