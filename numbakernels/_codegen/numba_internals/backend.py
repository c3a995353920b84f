"""LLVM's two long steps, without the lock that llvmlite takes for every call.

LLVM itself lets threads work side by side, as long as each has a context and a target machine of its own.
"""

import ctypes

import llvmlite.binding as llvm

from . import find

_library, _OutputString = find("llvmlite.binding.ffi:lib"), find("llvmlite.binding.ffi:OutputString")
_run_passes = find("llvmlite.binding.ffi:lib.LLVMPY_RunNewModulePassManager._cfn")
_emit = find("llvmlite.binding.ffi:lib.LLVMPY_TargetMachineEmitToMemory._cfn")
for _name in ("GetBufferStart", "GetBufferSize", "DisposeMemoryBuffer"):
    find(f"llvmlite.binding.ffi:lib.LLVMPY_{_name}")


def run_passes(passes: llvm.ModulePassManager, module: llvm.ModuleRef, builder: llvm.PassBuilder) -> None:
    _run_passes(passes, module, builder)


def emit_object(machine: llvm.TargetMachine, module: llvm.ModuleRef) -> bytes:
    with _OutputString() as error:
        if not (buffer := _emit(machine, module, True, error)):
            raise RuntimeError(str(error))
    code = ctypes.string_at(_library.LLVMPY_GetBufferStart(buffer), _library.LLVMPY_GetBufferSize(buffer))
    _library.LLVMPY_DisposeMemoryBuffer(buffer)
    return code
