"""The disk cache of machine code.

Numba's own cache overlooks edits to a callee and has an unlocked index. Here the directory is named by the compiler
and the CPU, and an entry by its source. Each entry is one checksummed file that appears atomically.

Whoever can write an entry can run code in this process. So only this user's and root's entries are read.
"""

import contextlib
import functools
import hashlib
import logging
import marshal
import os
import re
import shutil
import stat
import sys
import time
import uuid
from pathlib import Path
from typing import Any

import llvmlite
import numba

from . import interrupts
from .cpu import PATHS, vector_path
from .numba_internals import target_identity, user_cache_dir

_PACKAGE = __name__.rsplit(".", 2)[0]
_CHECKSUM_BYTES = 32
_WRITABLE_BY_OTHERS = stat.S_IWGRP | stat.S_IWOTH
_DIRECTORY_NAME = re.compile(rf"({'|'.join(PATHS)})-[0-9a-f]{{20}}")
_UNUSED_SECONDS = 30 * 24 * 3600
# They shape the prange driver, which goes through Numba's own pipeline.
_CODE_SETTINGS = ("OPT", "LOOP_VECTORIZE", "SLP_VECTORIZE", "BOUNDSCHECK", "DEBUGINFO_DEFAULT")


def _root() -> Path:
    if chosen := os.environ.get("NUMBAKERNELS_CACHE_DIR"):
        return Path(chosen)
    if numbas := getattr(numba.config, "CACHE_DIR", ""):
        return Path(numbas, "numbakernels")
    return Path(user_cache_dir("numbakernels", appauthor=False))


@functools.cache
@interrupts.held()
def directory() -> Path:
    """Its name is a digest of what shapes all units."""
    path, target = vector_path(), target_identity()
    versions = sys.modules[_PACKAGE].__version__, numba.__version__, llvmlite.__version__, sys.version_info[:2]
    settings = [repr(getattr(numba.config, name, None)) for name in _CODE_SETTINGS]
    identity = (path, target, settings, versions)
    return _root().absolute() / f"{path.isa}-{hashlib.sha256(repr(identity).encode()).hexdigest()[:20]}"


def _is_unused(path: Path) -> bool:
    return time.time() - path.stat().st_mtime > _UNUSED_SECONDS


@functools.cache
def _prune_once() -> None:
    """Marks this directory as in use, and deletes ours that have long been unused. The root may hold other files."""
    with contextlib.suppress(OSError):
        os.utime(directory())
    with contextlib.suppress(OSError):
        for other in directory().parent.iterdir():
            if _DIRECTORY_NAME.fullmatch(other.name) and _is_unused(other):
                shutil.rmtree(other, ignore_errors=True)


@functools.cache
def _prune_entries_once() -> None:
    """Deletes the entries that have long been unused, as those of earlier sources are. Only a writer does so."""
    for entry in directory().iterdir():
        with contextlib.suppress(OSError):
            if _is_unused(entry):
                entry.unlink()


def _is_trusted(status: os.stat_result) -> bool:
    """Windows has access lists instead of owners and modes, and the user's cache folder is private there."""
    return sys.platform == "win32" or (status.st_uid in (0, os.geteuid()) and not status.st_mode & _WRITABLE_BY_OTHERS)


def _open_trusted(path: str | Path, flags: int, folder: int | None = None) -> int:
    """What was opened is checked, since by now the path may lead to something else."""
    descriptor = os.open(path, flags, dir_fd=folder)
    if not _is_trusted(os.fstat(descriptor)):
        os.close(descriptor)
        raise PermissionError(f"another user owns or can write {path}")
    return descriptor


def _content(name: str) -> bytes:
    """The directory is checked too, since whoever can write it can put a link to any file in an entry's place."""
    if sys.platform == "win32":
        return (directory() / name).read_bytes()
    folder = _open_trusted(directory(), os.O_RDONLY | os.O_DIRECTORY)
    try:
        with open(name, "rb", opener=functools.partial(_open_trusted, folder=folder)) as file:
            return file.read()
    finally:
        os.close(folder)


def _checksum(name: str, payload: bytes) -> bytes:
    """It covers the entry's place, so that renaming a directory cannot pass off the code of another version."""
    return hashlib.sha256(f"{directory().name}/{name}".encode() + payload).digest()


def read(name: str) -> Any:
    """The entry, or None if it is missing, damaged or open to another user."""
    _prune_once()
    try:
        content = _content(name)
    except OSError:
        return None
    checksum, payload = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    with contextlib.suppress(OSError):
        os.utime(directory() / name)  # marks it as in use
    return marshal.loads(payload) if _checksum(name, payload) == checksum else None


@functools.cache
def _say_why_nothing_is_kept() -> None:
    """A server's log should show it too, since every start will compile again."""
    message = "cannot keep kernels in %s: another user can write there. Set NUMBAKERNELS_CACHE_DIR."
    logging.getLogger(_PACKAGE).warning(message, directory())


def write(name: str, entry: Any) -> None:
    """Does nothing where the disk is full or read-only, or open to another user: the next process compiles again.

    The umask may narrow the modes, but cannot widen them.
    """
    payload, draft = marshal.dumps(entry), directory() / f"{uuid.uuid4().hex}.draft"
    with contextlib.suppress(OSError):
        directory().mkdir(0o755, parents=True, exist_ok=True)
        if not _is_trusted(directory().stat()):
            return _say_why_nothing_is_kept()
        _prune_entries_once()
        try:
            with open(draft, "xb", opener=functools.partial(os.open, mode=0o644)) as file:
                file.write(_checksum(name, payload) + payload)
            draft.replace(directory() / name)
        finally:
            draft.unlink(missing_ok=True)
