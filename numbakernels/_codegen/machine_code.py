"""Optimises LLVM IR, compiles it to object code, and loads that. Numba's settings for its optimiser play no part."""

import functools

import llvmlite.binding as llvm

from .numba_internals import target_identity
from .numba_internals.frontend import link

_LEVEL = 2  # the next one takes longer, and gives kernels nothing


def _new_machine() -> llvm.TargetMachine:
    triple, cpu, features = target_identity()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, _LEVEL, codemodel="jitdefault", jit=True)


this_machine = functools.cache(_new_machine)


def optimised(modules: list[str], symbol: str, machine: llvm.TargetMachine) -> llvm.ModuleRef:
    """Links the modules into one that exports only `symbol`. LLVM's vectorisers are off: kernels use vectors."""
    module = link(modules)
    for value in (*module.functions, *module.global_variables):
        if not value.is_declaration and value.name != symbol:
            value.linkage = "internal"
    module.verify()
    tuning = llvm.create_pipeline_tuning_options(speed_level=_LEVEL)
    tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
    passes = llvm.create_pass_builder(machine, tuning)
    passes.getModulePassManager().run(module, passes)
    return module


def object_code(modules: list[str], symbol: str) -> bytes:
    return this_machine().emit_object(optimised(modules, symbol, this_machine()))


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine())  # it takes the machine for its own


def load(code: bytes, symbol: str) -> int:
    """Loads object code, and returns the address of `symbol`. The functions that it calls must be loaded already."""
    _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return _engine().get_function_address(symbol)
