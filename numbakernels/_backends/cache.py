"""The in-memory caches of planned and bound Programs, and their keys. Each cache is limited in bytes."""

import marshal
import re
from typing import Any

import numpy as np

from .._operations.quantization import Affine

LIMIT_BYTES = 32 << 20
_KEY_BYTES = 1 << 10
_MOST_OFFERED = 2048
_ATOMS = frozenset([int, bool, float, complex, str, bytes, type(None)])
_find_bare_bytes = re.compile(rb"s.\0\0\0", re.DOTALL).search  # marshal's code for them, and a length below 256
_NUMPY_SCALARS: dict[type, type] = {np.dtype(code).type: int for code in "bBhHiIlLqQ"}
_NUMPY_SCALARS |= {np.bool_: bool, np.float32: float, np.float64: float}
_SEQUENCES = tuple, list, range
_MAX_ENTRIES, _MAX_NESTING = 65, 4  # more than any valid argument has, so what is cut off would be refused anyway


class Cache:
    """Two generations: when the recent one is full, the older is dropped. It has no lock for a fork to inherit.

    An entry tells its size by `nbytes`. One that alone is over the limit has a generation to itself.
    A race can lose an entry, which is then made again.
    """

    def __init__(self, share_of_limit: float) -> None:
        self._share = share_of_limit
        self._recent: dict[Any, Any] = {}
        self._older: dict[Any, Any] = {}
        self._recent_bytes = 0
        self._offered: set[int] = set()  # the hashes of keys that have come once

    def get(self, key: Any) -> Any:
        entry = self._recent.get(key)
        if entry is None and (entry := self._older.get(key)) is not None:
            self.put(key, entry)
        return entry

    def put(self, key: Any, entry: Any) -> None:
        size = entry.nbytes + _KEY_BYTES
        if self._recent_bytes + size > self._share * LIMIT_BYTES / 2:
            self._older, self._recent, self._recent_bytes = self._recent, {}, 0
        self._recent[key] = entry
        self._recent_bytes += size

    def put_if_repeated(self, key: Any, entry: Any) -> None:
        """For an entry that is cheap to make again. Keeping one that is never used costs a third of a small call."""
        if (number := hash(key)) in self._offered:
            return self.put(key, entry)
        if len(self._offered) >= _MOST_OFFERED:
            self._offered.clear()
        self._offered.add(number)


programs = Cache(7 / 8)  # what was planned: on the host for a size class, and elsewhere for a shape
calls = Cache(1 / 8)  # Programs that are bound to a shape. A flood of shapes must not push the planned ones out.


def spelled_out(arguments: tuple) -> bytes | None:
    """A call's unchecked arguments as bytes for a cache key, or None if they are of unusual types.

    A tuple of them would not do: 1, 1.0 and True are equal, but only one is a valid stride. `marshal` tells them apart,
    but it writes a NumPy value as bytes without a type. Where it may have done so, such values are converted first.
    """
    try:
        spelling = marshal.dumps(arguments, 2)
        if len(spelling) < 256 and not _find_bare_bytes(spelling):
            return spelling
    except ValueError:
        pass
    try:
        return marshal.dumps(_plain(arguments), 2)
    except (TypeError, ValueError):
        return None


def _plain(values: Any, nesting: int = 0) -> list[Any]:
    """The values in Python's own types. It converts only those that every argument check treats alike."""
    items: list[Any] = []
    for value in values:
        kind = type(value)
        if kind in _ATOMS:
            items.append(value)
        elif kind in _NUMPY_SCALARS:
            items.append(_NUMPY_SCALARS[kind](value))
        elif (isinstance(value, _SEQUENCES) or (kind is np.ndarray and value.ndim)) and nesting < _MAX_NESTING:
            items.append(_plain(value[:_MAX_ENTRIES], nesting + 1))
        elif kind is Affine:
            items.append(frozenset([(value.scale, value.zero_point, value.dtype.char)]))
        else:
            raise TypeError
    return items
