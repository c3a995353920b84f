"""Every name of Numba or llvmlite that we use and that they do not promise to keep.

Nothing outside this package touches one, so a new release of either is mended here.
"""

import contextlib
import importlib
import pkgutil
from typing import Any

import llvmlite
import numba
from llvmlite import binding, ir

NAMES: list[str] = []


def find(name: str) -> Any:
    NAMES.append(name)
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        raise ImportError(
            f"numbakernels needs {name}, which Numba {numba.__version__} with llvmlite {llvmlite.__version__} lacks. "
            "Upgrade numbakernels, or use an earlier Numba."
        ) from None


compiler_lock = find("numba.core.compiler_lock:global_compiler_lock")
host_cpu_features = find("numba.core.codegen:get_host_cpu_features")
user_cache_dir = find("numba.misc.appdirs:user_cache_dir")

# Typing

AbstractTemplate = find("numba.core.typing.templates:AbstractTemplate")
AttributeTemplate = find("numba.core.typing.templates:AttributeTemplate")
infer_global = find("numba.core.typing.templates:infer_global")
infer_getattr = find("numba.core.typing.templates:infer_getattr")

# Options of the compiler

find("numba.core.cpu:CPUTargetOptions._nrt")
WITH_ALLOCATOR, WITHOUT_ALLOCATOR = {"_nrt": True}, {"_nrt": False}

# Writing IR

declare_function = find("numba.core.cgutils:get_or_insert_function")
is_not_null = find("numba.core.cgutils:is_not_null")
stack_slots = find("numba.core.cgutils:alloca_once")
stack_variable = find("numba.core.cgutils:alloca_once_value")
unpack_tuple = find("numba.core.cgutils:unpack_tuple")
insert_instruction = find("llvmlite.ir:IRBuilder._insert")
find("llvmlite.ir:VectorType._to_string")


class RespelledVector(ir.VectorType):
    """A vector type that llvmlite writes out as `spelling()`."""

    def spelling(self) -> str:
        raise NotImplementedError

    def _to_string(self) -> str:
        return self.spelling()


# Machine code

_target = find("numba.core.registry:cpu_target")
_allocator_functions = find("numba.core.runtime._nrt_python:c_helpers")
_identify_target = find("numba.core.codegen:CPUCodegen.magic_tuple")
_compiled_object = find("numba.core.codegen:JITCodeLibrary._get_compiled_object")


def target_context() -> Any:
    return _target.target_context


def target_identity() -> tuple[str, str, str]:
    """The triple, the CPU and its features."""
    return _identify_target(target_context().codegen())


def object_code_of(cfunc: Any) -> bytes:
    return _compiled_object(cfunc._library)


def declare_allocator() -> None:
    """Numba does this when it compiles, but code from the cache needs the allocator's symbols too."""
    for name, address in _allocator_functions.items():
        binding.add_symbol(name if name.startswith("_") else f"NRT_{name}", address)


# Numba's threads

_parallel = find("numba.np.ufunc.parallel")
_check_tbb = find("numba.np.ufunc.parallel:_check_tbb_version_compatible")
find("numba.np.ufunc.parallel:_backend_init_process_lock")
find("numba.np.ufunc.parallel:_load_threading_functions")  # it defines `_get_num_threads` and these symbols
GET_THREAD_COUNT, SET_THREAD_COUNT = "get_num_threads", "set_num_threads"


def can_use_tbb() -> bool:
    try:
        _check_tbb()
        importlib.import_module("numba.np.ufunc.tbbpool")
    except ImportError:
        return False
    return True


def start_threads() -> None:
    """Numba would make a lock between processes, which fixes multiprocessing's start method.

    That lock guards against a fork in the middle of this, and our forks wait for the compiler's lock instead.
    """
    with compiler_lock:
        _parallel._backend_init_process_lock = _parallel._backend_init_process_lock or contextlib.nullcontext()
        numba.get_num_threads()


def started_thread_count() -> int:
    """Like `numba.get_num_threads`, but takes no lock that a fork or an interrupt could leave held."""
    return _parallel._get_num_threads()
