"""Digests the source that shapes a unit's machine code: its module, and all that this imports from the package.

Docstrings and lines of comment are left out, so editing them recompiles nothing. Nor does editing a planner, since
planners import kernels and not the other way round. Every start reads some dozens of modules, for which `ast` would
take longer than the rest of a first call. So two patterns do it, and a test holds them against `ast`.
"""

import functools
import hashlib
import importlib.util
import os
import re
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import suppress
from importlib import resources
from importlib.resources.abc import Traversable
from typing import Any

_PACKAGE = __name__.rsplit(".", 2)[0]
_EVERY_UNITS_MODULE = f"{__package__}.jit"  # it imports the compiler
# Group 1 is a string within a statement, which stays.
_PROSE = re.compile(rb'^ *(?:r?""".*?"""|#[^\n]*)?\r?\n|(""".*?""")', re.MULTILINE | re.DOTALL)
_IMPORT = re.compile(rb"^from ([\w.]+) import (\([^)]*|.*)", re.MULTILINE)


def without_prose(source: bytes) -> bytes:
    return _PROSE.sub(rb"\1", source)


def _folder_identity() -> tuple[int, int] | None:
    with suppress(OSError):  # it lies in an archive
        status = os.stat(os.path.dirname(__file__))
        return status.st_dev, status.st_ino
    return None


_IMPORTED_AT, _IMPORTED_FROM = time.time(), _folder_identity()


def _has_changed(path: str) -> bool:
    """Whether the file was written, or the package replaced, while this process ran."""
    with suppress(OSError):
        if _IMPORTED_AT < os.stat(path).st_ctime <= time.time():
            return True
    return _folder_identity() != _IMPORTED_FROM


def _bytecode_in(folder: Traversable) -> Iterator[bytes]:
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name):
        if entry.is_dir():
            yield from _bytecode_in(entry)
        elif entry.name.endswith(".pyc"):
            yield entry.read_bytes()


@functools.cache
def _all_bytecode() -> bytes:
    """It stands in for any module that has no source. A frozen program may show none, and hold it in its executable."""
    folder = resources.files(_PACKAGE)
    if folder.is_dir() and (bytecode := b"".join(_bytecode_in(folder))):
        return hashlib.sha256(bytecode).hexdigest().encode()
    status = os.stat(sys.executable)
    return repr((sys.executable, status.st_size, status.st_mtime_ns)).encode()


@functools.cache
def _code_of(name: str) -> bytes:
    """A file that has changed may not hold the code that was imported, so it gets a key that no other process has."""
    module: Any = sys.modules.get(name)
    path, code = getattr(module, "__file__", None) or "", None
    if path.endswith(".py"):
        with suppress(OSError, AttributeError):
            code = without_prose(module.__loader__.get_data(path))
    return (_all_bytecode() if code is None else code) + (uuid.uuid4().bytes if _has_changed(path) else b"")


@functools.cache
def imports_of(name: str) -> list[str]:
    """The modules of the package that this one imports at its top."""

    def candidates() -> Iterator[str]:
        for home, members in _IMPORT.findall(_code_of(name)):
            yield (module := importlib.util.resolve_name(home.decode(), sys.modules[name].__package__))
            yield from (f"{module}.{member}" for member in re.findall(r"(?:^\(?|,)\s*(\w+)", members.decode()))

    return [each for each in candidates() if each.startswith(f"{_PACKAGE}.") and each in sys.modules]


def closure_of(name: str) -> set[str]:
    found, pending = set[str](), [name, _EVERY_UNITS_MODULE]
    while pending:
        if (module := pending.pop()) not in found:
            found.add(module)
            pending += imports_of(module)
    return found


@functools.cache
def _own_digest(name: str) -> bytes:
    return hashlib.sha256(_code_of(name)).digest()


@functools.cache
def digest(name: str) -> str:
    return hashlib.sha256(b"".join(map(_own_digest, sorted(closure_of(name))))).hexdigest()
