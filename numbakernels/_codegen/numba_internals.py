"""Every name of Numba or llvmlite that we use and that they do not promise to keep.

No other module touches one, so a new release of either is mended here.
"""

import contextlib
import importlib
import pkgutil
from collections.abc import Callable
from typing import Any

import llvmlite
import numba
from llvmlite import ir

NAMES: list[str] = []


def _find(name: str) -> Any:
    NAMES.append(name)
    try:
        return pkgutil.resolve_name(name)
    except (ImportError, AttributeError):
        raise ImportError(
            f"numbakernels needs {name}, which Numba {numba.__version__} with llvmlite {llvmlite.__version__} lacks. "
            "Upgrade numbakernels, or use an earlier Numba."
        ) from None


compiler_lock = _find("numba.core.compiler_lock:global_compiler_lock")
host_cpu_features = _find("numba.core.codegen:get_host_cpu_features")
user_cache_dir = _find("numba.misc.appdirs:user_cache_dir")

# Typing

AbstractTemplate = _find("numba.core.typing.templates:AbstractTemplate")
AttributeTemplate = _find("numba.core.typing.templates:AttributeTemplate")
infer_global = _find("numba.core.typing.templates:infer_global")
infer_getattr = _find("numba.core.typing.templates:infer_getattr")

# Options of the compiler

_find("numba.core.cpu:CPUTargetOptions._nrt")
WITH_ALLOCATOR, WITHOUT_ALLOCATOR = {"_nrt": True}, {"_nrt": False}

# Writing IR

declare_function = _find("numba.core.cgutils:get_or_insert_function")
is_not_null = _find("numba.core.cgutils:is_not_null")
stack_slots = _find("numba.core.cgutils:alloca_once")
stack_variable = _find("numba.core.cgutils:alloca_once_value")
unpack_tuple = _find("numba.core.cgutils:unpack_tuple")
insert_instruction = _find("llvmlite.ir:IRBuilder._insert")
_find("llvmlite.ir:VectorType._to_string")


class RespelledVector(ir.VectorType):
    """A vector type that llvmlite writes out as `spelling()`."""

    def spelling(self) -> str:
        raise NotImplementedError

    def _to_string(self) -> str:
        return self.spelling()


# Machine code. A library is Numba's container for it.

_target = _find("numba.core.registry:cpu_target")
_start_allocator = _find("numba.core.runtime:rtsys.initialize")
_identify_target = _find("numba.core.codegen:CPUCodegen.magic_tuple")
_load_library = _find("numba.core.codegen:CPUCodegen.unserialize_library")
object_code = _find("numba.core.codegen:JITCodeLibrary.serialize_using_object_code")
function_address = _find("numba.core.codegen:JITCodeLibrary.get_pointer_to_function")
assembly = _find("numba.core.codegen:JITCodeLibrary.get_asm_str")


def target_context() -> Any:
    return _target.target_context


def target_identity() -> tuple:
    return _identify_target(target_context().codegen())


def library_of(cfunc: Callable[..., Any]) -> Any:
    return cfunc._library  # type: ignore[attr-defined]


def load_library(code: Any) -> Any:
    """From `object_code`."""
    return _load_library(target_context().codegen(), code)


def start_allocator() -> None:
    """Compiling does this by itself, but code from the cache needs the allocator's symbols too."""
    with compiler_lock:
        _start_allocator(target_context())


# Numba's threads

_parallel = _find("numba.np.ufunc.parallel")
_check_tbb = _find("numba.np.ufunc.parallel:_check_tbb_version_compatible")
_find("numba.np.ufunc.parallel:_backend_init_process_lock")
_find("numba.np.ufunc.parallel:_load_threading_functions")  # it defines `_get_num_threads` and these symbols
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


# Functions that are only ever inlined

_Flags = _find("numba.core.compiler:Flags")
_compile_into = _find("numba.core.compiler:compile_extra")
_parse_options = _find("numba.core.cpu:CPUTargetOptions.parse_as_flags")
_find("numba.core.base:BaseContext.call_internal")
_find("numba.core.base:BaseContext.add_linking_libs")
_find("numba.core.codegen:JITCodeLibrary._optimize_final_module")
_find("numba.core.codegen:JITCodeLibrary._finalize_final_module")
_Library: Any = _find("numba.core.codegen:JITCodeLibrary")


class _InlinedLibrary(_Library):
    """It stays IR. Numba would optimise it in full, and make machine code that nothing calls."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class Inlined:
    """`function`, compiled for these types of arguments."""

    def __init__(self, function: Callable[..., Any], kinds: tuple, options: dict[str, Any]) -> None:
        context, flags = target_context(), _Flags()
        _parse_options(flags, options | {"nopython": True, "forceinline": True})
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
        library = _InlinedLibrary(context.codegen(), function.__name__)
        self._result = _compile_into(context.typing_context, context, function, kinds, None, flags, {}, library)
        self.return_type = self._result.signature.return_type

    def call(self, context: Any, builder: ir.IRBuilder, args: list[Any]) -> Any:
        context.add_linking_libs([self._result.library])
        return context.call_internal(builder, self._result.fndesc, self._result.signature, args)
