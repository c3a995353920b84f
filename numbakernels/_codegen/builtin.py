"""Wraps compiled code as a built-in function of Python, which costs a tenth as much to call as one through ctypes."""

import ctypes
from collections.abc import Callable
from typing import Any

from numba import types

from .units import Unit

_METH_FASTCALL = 0x80


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_definitions: list[_MethodDefinition] = []  # Python keeps only a pointer to each
_new_function = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCFunction_NewEx", ctypes.pythonapi))


def builtin(
    function: Callable[[int, int, int], int], owner: object = None, has_prange: bool = False
) -> Callable[..., Any]:
    """Compiles `function(owner, arguments, count)`, which has CPython's METH_FASTCALL convention.

    It gets the addresses of `owner` and of an array of objects. It returns a new reference, or 0 if it has raised.
    """
    address = Unit(function, types.int64(types.int64, types.int64, types.int64), has_prange).address()
    definition = _MethodDefinition(function.__name__.encode(), address, _METH_FASTCALL, None)
    _definitions.append(definition)
    return _new_function(ctypes.addressof(definition), id(owner), None)
