"""The one cache, from a call's description to what runs it. It is bounded in bytes."""

import marshal
from typing import Any

import numpy as np

LIMIT_BYTES = 32 << 20
_KEY_BYTES = 1 << 10
_ATOMS = frozenset([int, bool, float, complex, str, type(None)])
_MAX_ENTRIES, _MAX_NESTING = 64, 3  # more than any valid argument has


class Cache:
    """Two generations: when the recent one is full, the older is dropped. It has no lock for a fork to inherit.

    An entry tells its size by `nbytes`. A race can lose an entry, which is then made again.
    """

    def __init__(self) -> None:
        self.recent: dict[Any, Any] = {}
        self._older: dict[Any, Any] = {}
        self._recent_bytes = 0

    def get(self, key: Any) -> Any:
        entry = self.recent.get(key)
        if entry is None and (entry := self._older.get(key)) is not None:
            self.put(key, entry)
        return entry

    def put(self, key: Any, entry: Any) -> None:
        size = entry.nbytes + _KEY_BYTES
        if size > LIMIT_BYTES // 2:
            return
        if self._recent_bytes + size > LIMIT_BYTES // 2:
            self._older, self.recent, self._recent_bytes = self.recent, {}, 0
        self.recent[key] = entry
        self._recent_bytes += size


programs = Cache()


def spelled_out(arguments: tuple) -> bytes | None:
    """Unchecked arguments as part of a key, or None if they are of other than plain types.

    A tuple of them would not do: 1, 1.0 and True are equal, but only one is a stride.
    """
    try:
        return marshal.dumps(tuple([value if type(value) in _ATOMS else _plain(value) for value in arguments]), 2)
    except TypeError:
        return None


def _plain(value: Any, nesting: int = 0) -> Any:
    """Python's own types, for a value that every check treats just as it treats this one."""
    if isinstance(value, np.integer) and not isinstance(value, np.timedelta64):
        return int(value)
    if isinstance(value, tuple | list | range) and len(value[:_MAX_ENTRIES]) < _MAX_ENTRIES and nesting < _MAX_NESTING:
        items = [item if type(item) in _ATOMS else _plain(item, nesting + 1) for item in value]
        return items if type(value) is list else tuple(items)
    if isinstance(value, np.bool_ | np.float32 | np.float64):
        return value.item()
    if type(value) is np.ndarray and value.dtype.kind in "iu" and value.ndim and value.size < _MAX_ENTRIES:
        return value.tolist()
    raise TypeError
