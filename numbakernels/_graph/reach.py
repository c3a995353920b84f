"""Finds what a function can reach: its closure, globals and defaults, and whatever lies under those.

An object's attributes count only if some code that is reached names them. So a model's training data or its count of
steps cost nothing, unless the function can read them. An installed package can reach nearly everything that is loaded,
so its code counts only once it has been seen to run.
"""

import array
import collections
import contextlib
import contextvars
import ctypes
import functools
import gc
import importlib.util
import io
import logging
import os
import pickle
import random
import sys
import types
import weakref
from collections.abc import Callable, Iterator, MappingView
from typing import Any, NamedTuple

import numpy as np

from .._backends.arrays import Traced, is_on_device
from .bytecode import Names, names_in
from .numbers import Number

ABSENT = object()
Code = dict[tuple[str, types.CodeType], dict[str, Any]]  # maps (file name, code object) to that code's globals
# We assume that these packages give the same results for the same arguments, so their code is not read.
_LIBRARIES = sys.stdlib_module_names | {"dask", "numba", "numbakernels", "numpy", "pandas", "scipy", "torch", "xarray"}
_NOT_FOLLOWED = type(None), int, float, complex, str, bytes, range, np.generic, np.dtype, io.IOBase, logging.Logger
_GENERATORS = np.random.Generator, np.random.RandomState, np.random.BitGenerator, np.random.SeedSequence
_WRAPPERS = (
    functools.partial, property, staticmethod, classmethod,
    types.MethodType, types.BuiltinMethodType, types.MethodWrapperType,
)  # fmt: skip
_WRAPPED = "func", "args", "keywords", "fget", "fset", "__func__", "__self__"
_NAMED_CALLABLES = type, types.FunctionType, types.BuiltinFunctionType
_CACHED_FUNCTION = type(functools.cache(abs))
_BUFFERS = bytearray, memoryview, array.array, ctypes._SimpleCData, ctypes.Array, ctypes.Structure
_NAMES_ANY_ATTRIBUTE = {
    "__dict__", "__getattribute__", "asdict", "astuple", "attrgetter", "delattr", "dir", "eval", "getattr", "hasattr",
    "methodcaller", "setattr", "vars",
}  # fmt: skip
_CONSTRUCTORS = {"__init__", "__new__", "__post_init__"}
_NOT_OPERATORS = {*_CONSTRUCTORS, "__repr__", "__str__", "__reduce__", "__getstate__", "__setstate__"}


class Binding(NamedTuple):
    """A variable or attribute, and the value that `read(namespace, name, ABSENT)` gave for it.

    `owner` is where the value is written back: under the key `name` if it is a dictionary, or else as an attribute.
    """

    read: Callable[[Any, str, Any], Any]
    namespace: Any
    name: str
    value: Any
    owner: Any


def _package(module: Any) -> str:
    return str(module).partition(".")[0]


def _is_library(module: Any) -> bool:
    return _package(module) in _LIBRARIES


def is_installed(code: types.CodeType, namespace: dict[str, Any]) -> bool:
    in_a_package = "site-packages" in code.co_filename or "dist-packages" in code.co_filename
    return in_a_package and not _is_library(namespace.get("__name__"))


def _has_library_code(kind: type) -> bool:
    """Whether the class has methods from a library. We do not read those, so any attribute may matter to them."""
    libraries = [base for base in kind.__mro__ if _is_library(base.__module__)]
    bases = [base for base in libraries if _package(base.__module__) != "numbakernels"]
    return any(isinstance(each, types.FunctionType) for base in bases for each in vars(base).values())


def _cell_contents(cell: types.CellType, name: str, absent: Any) -> Any:
    try:
        return cell.cell_contents
    except ValueError:
        return absent


def _context_value(variable: contextvars.ContextVar, name: str, absent: Any) -> Any:
    return variable.get(absent)


def _is_table(value: Any) -> bool:
    return hasattr(type(value), "iloc")  # a DataFrame or a Series


def as_numpy(value: Any) -> np.ndarray:
    """An array that changes when the value does."""
    if _is_table(value):  # its labels count too, and no one array holds columns of several dtypes
        return np.frombuffer(pickle.dumps(value), np.uint8)
    return np.asarray(value.detach() if hasattr(value, "detach") else value)  # PyTorch exports only detached tensors


def _exports_array(value: Any) -> bool:
    has_protocol = hasattr(type(value), "__array_interface__") or hasattr(type(value), "__dlpack__")
    if not (has_protocol or isinstance(value, _BUFFERS) or _is_table(value)) or is_on_device(value):
        return False
    with contextlib.suppress(Exception):  # NumPy lacks its dtype or its layout, or pickle refuses its cells
        return as_numpy(value) is not None
    return False


class Reach:
    """Everything that a function can reach, grouped by how a change to it is detected."""

    def __init__(self, function: Any, installed_code: Code) -> None:
        self.bindings: dict[tuple[int, str], Binding] = {}
        self.containers: list[Any] = []
        self.arrays: list[Any] = []
        self.generators: list[Any] = []  # of random numbers
        self.logs: list[Any] = []  # lists that the function only appends to
        self.has_code = self.has_iterator = self.has_tracer = self.has_number = False
        self.compared_types: set[str] = set()  # names that it may compare `type(x)` with
        self.names: set[str] = set()  # the attributes that its code may read
        self.modules: set[str] = set()  # those that it holds, imports, or takes a function or a class from
        self._assigned: set[str] = set()
        self._seen: dict[int, Any] = {}
        self._owners: dict[int, Any] = {}  # the objects whose attributes are followed, by id
        self._pending: list[Any] = [function]
        self._installed_code = installed_code
        for (_, code), namespace in installed_code.items():
            self._visit_code(code, namespace)
        while self._pending:
            while self._pending:
                if id(value := self._pending.pop()) not in self._seen:
                    self._seen[id(value)] = value
                    self._visit(value)
            for owner in self._owners.values():  # the code that was just read may name more of their attributes
                self._visit_attributes(owner)

    def _bind(self, read: Any, namespace: Any, name: str, owner: Any, follows: bool = True) -> Any:
        if (id(owner), name) not in self.bindings:
            self.bindings[id(owner), name] = Binding(read, namespace, name, read(namespace, name, ABSENT), owner)
        value = self.bindings[id(owner), name].value
        if follows and id(value) not in self._seen:
            self._pending.append(value)
        return value

    def _visit(self, value: Any) -> None:
        kind = type(value)
        if issubclass(kind, types.ModuleType):
            self.modules.add(value.__name__)
        elif callable(value):
            self.modules.add(str(value.__module__ if issubclass(kind, _NAMED_CALLABLES) else kind.__module__))
        if issubclass(kind, Traced):
            self.has_tracer = True
        elif kind is Number:
            self.has_number |= value.ledger.is_open
        elif issubclass(kind, np.void):  # a record is a view of its array
            self._pending.append(value.base)
        elif value is ABSENT or (issubclass(kind, _NOT_FOLLOWED) and _is_library(kind.__module__)):
            return
        elif issubclass(kind, _GENERATORS):
            self.generators.append(value)
        elif kind is types.FunctionType:
            self._visit_function(value)
        elif issubclass(kind, _WRAPPERS):
            self._pending += [getattr(value, name, None) for name in _WRAPPED]
        elif issubclass(kind, type):
            self._own(*value.__mro__)
            self._pending += [vars(base).get(name) for base in value.__mro__ for name in _CONSTRUCTORS]
        elif issubclass(kind, types.ModuleType):
            self._own(value)
        elif kind is contextvars.ContextVar:
            self._bind(_context_value, value, "value", value)
        elif kind is weakref.ref:
            self._pending.append(value())
        elif kind is _CACHED_FUNCTION:
            self._visit_cached_function(value)
        elif kind is np.ufunc:  # one from np.frompyfunc calls a function
            self._pending += filter(callable, gc.get_referents(value))
        elif issubclass(kind, MappingView) and kind.__module__ == "builtins":
            self._pending.append(value.mapping)
        elif _is_library(kind.__module__) and "__wrapped__" in getattr(value, "__dict__", ()):
            self._pending.append(value.__wrapped__)
        elif _package(kind.__module__) != "numbakernels" and not isinstance(value, random.Random):
            self._visit_object(value)

    def _own(self, *owners: Any) -> None:
        for owner in owners:
            if not _is_library(owner.__module__ if isinstance(owner, type) else owner.__name__):
                self._owners[id(owner)] = owner

    def _visit_object(self, value: Any) -> None:
        self._own(*type(value).__mro__)
        if isinstance(value, np.ndarray) and value.dtype == object:
            self._visit_container(value)
        elif isinstance(value, np.ndarray):
            self.arrays.append(value)
            self._pending.append(np.ma.getmask(value))
        elif _exports_array(value):
            self.arrays.append(value)
            return
        elif isinstance(value, tuple | frozenset):
            self._pending += value
        elif isinstance(value, list | dict | set | collections.deque | types.MappingProxyType):
            self._visit_container(value)
        elif issubclass(type(value), Iterator) and _is_library(type(value).__module__):
            self.has_iterator = True
        if hasattr(value, "__dict__") or hasattr(type(value), "__slots__"):
            self._owners[id(value)] = value

    def _visit_cached_function(self, function: Any) -> None:
        """Follows the cached results, which only `gc` can list. The read-only proxy keeps them from being restored."""
        if not _is_library(getattr(function, "__module__", None)):
            held = gc.get_referents(function)
            self._pending += [types.MappingProxyType(each) if type(each) is dict else each for each in held]

    def _visit_container(self, container: Any) -> None:
        self.containers.append(container)
        self._pending += [item for part in parts_of(container) for item in part]

    def _visit_variable(self, read: Any, holder: Any, name: str, is_read: bool) -> None:
        value = self._bind(read, holder, name, holder, follows=False)
        (self.logs if type(value) is list and not is_read else self._pending).append(value)

    def _visit_code(self, code: types.CodeType, namespace: dict[str, Any]) -> Names:
        names = names_in(code)
        self.names |= names.attributes | (names.globals & _NAMES_ANY_ATTRIBUTE)
        if code.co_name not in _CONSTRUCTORS:  # those assign to a new object
            self._assigned |= names.assigned
        if names.globals & {"globals", "eval"}:
            self._pending.append(sys.modules.get(namespace.get("__name__", "")))
            self.names.add("eval")
        if not {"environ", "getenv"}.isdisjoint(names.attributes | names.globals):
            self._pending.append(os.environ)
        self.modules |= names.imports
        self.compared_types |= names.compared
        for name in names.globals:
            self._visit_variable(dict.get, namespace, name, name in names.variables)
        for name in names.imports:
            with contextlib.suppress(ImportError):
                if not _is_library(name := importlib.util.resolve_name(name, namespace.get("__package__"))):
                    self._bind(dict.get, sys.modules, name, sys.modules)
                    self._bind(dict.get, sys.modules, _package(name), sys.modules)
        return names

    def _visit_function(self, function: types.FunctionType) -> None:
        if _is_library(function.__globals__.get("__name__")):
            self._pending += [getattr(function, name, None) for name in ("__wrapped__", "registry")]
            return
        code, namespace, self.has_code = function.__code__, function.__globals__, True
        if is_installed(code, namespace) and (code.co_filename, code) not in self._installed_code:
            self._pending.append(getattr(function, "__wrapped__", None))
            return
        variables = self._visit_code(code, namespace).variables
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            if name != "__class__":  # it is there for `super()`, and does not call the constructor
                self._visit_variable(_cell_contents, cell, name, name in variables)
        self._bind(getattr, function, "__code__", function, follows=False)
        self._bind(getattr, function, "__defaults__", function)
        self._bind(getattr, function, "__kwdefaults__", function)
        if vars(function):
            self._owners[id(function)] = function

    def _visit_attributes(self, owner: Any) -> None:
        names_any = not self.names.isdisjoint(_NAMES_ANY_ATTRIBUTE)
        if isinstance(owner, type):
            inherited = {name: value for base in owner.__mro__[-2::-1] for name, value in vars(base).items()}
            for name, value in inherited.items():  # a later assignment to the class could shadow an inherited one
                is_operator = name.startswith("__") and name not in _NOT_OPERATORS and callable(value)
                is_any = names_any and name in vars(owner) and not name.startswith(("__", "_abc"))
                if name in self.names or is_operator or is_any:
                    self._bind(types.MappingProxyType.get, vars(owner), name, owner)
            for name in self._assigned:
                self._bind(types.MappingProxyType.get, vars(owner), name, owner)
        elif isinstance(owner, types.ModuleType):
            # Following all the code of a package would take long.
            data = {name for name, value in vars(owner).items() if names_any and _is_data(name, value)}
            for name in (vars(owner).keys() & self.names) | self._assigned | data:
                self._bind(dict.get, vars(owner), name, vars(owner))
        else:
            self._visit_instance_attributes(owner, names_any)

    def _visit_instance_attributes(self, owner: Any, names_any: bool) -> None:
        bases = type(owner).__mro__
        is_ours = any(_package(base.__module__) == "numbakernels" for base in bases)  # a plan fills its own caches
        names_all = (names_any or _has_library_code(type(owner))) and not is_ours
        for base in [base for base in bases if "__slots__" in vars(base)]:
            for name, slot in vars(base).items():
                is_named = names_all or name in self.names or name in self._assigned
                if isinstance(slot, types.MemberDescriptorType) and is_named:
                    self._bind(getattr, owner, name, owner)
        if not hasattr(owner, "__dict__"):
            return
        attributes = self._bind(getattr, owner, "__dict__", owner, follows=names_all)
        if not names_all:
            known = set(attributes).union(*map(vars, bases[:-1]))  # the instance may later shadow a class attribute
            for name in (known & self.names) | self._assigned:
                self._bind(dict.get, attributes, name, attributes)


def _is_data(name: str, value: Any) -> bool:
    return not name.startswith("__") and not callable(value) and not isinstance(value, types.ModuleType)


def parts_of(container: Any) -> tuple:
    """Live views of a container's items, which follow its changes: keys and values for a dict, or else one view."""
    if isinstance(container, dict | types.MappingProxyType):
        return container.keys(), container.values()
    return (container.reshape(-1),) if isinstance(container, np.ndarray) else (container,)
