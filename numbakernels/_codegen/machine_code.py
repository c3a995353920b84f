"""Optimises LLVM IR, compiles it to object code, and loads that. Numba's settings for its optimiser play no part."""

import functools

import llvmlite.binding as llvm

from .numba_internals import backend, target_identity
from .numba_internals.frontend import link

_LEVEL = 2  # the next one takes longer, and gives kernels nothing


def new_machine() -> llvm.TargetMachine:
    triple, cpu, features = target_identity()
    target = llvm.Target.from_triple(triple)
    return target.create_target_machine(cpu, features, _LEVEL, codemodel="jitdefault", jit=True)


class Compilation:
    """Modules of IR on their way to object code that exports only `symbol`.

    It shares nothing with any other, so its methods can run on another thread. The constructor does all the short
    steps, after each of which such a thread would have to wait for the GIL.
    """

    def __init__(self, modules: list[str], symbol: str, machine: llvm.TargetMachine | None = None) -> None:
        self._machine, self._module = machine or new_machine(), link(modules, llvm.create_context())
        for value in (*self._module.functions, *self._module.global_variables):
            if not value.is_declaration and value.name != symbol:
                value.linkage = "internal"
        self._module.verify()
        # LLVM's vectorisers are off, since kernels use vectors themselves. Its unrolling is an eighth of its time,
        # but large medians and block means are 40% slower without that.
        tuning = llvm.create_pipeline_tuning_options(speed_level=_LEVEL)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
        self._builder = llvm.create_pass_builder(self._machine, tuning)
        self._passes = self._builder.getModulePassManager()

    def optimised(self) -> llvm.ModuleRef:
        backend.run_passes(self._passes, self._module, self._builder)
        return self._module

    def object_code(self) -> bytes:
        return backend.emit_object(self._machine, self.optimised())


@functools.cache
def _engine() -> llvm.ExecutionEngine:
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), new_machine())  # it takes the machine for its own


def load(code: bytes, symbol: str) -> int:
    """Loads object code, and returns the address of `symbol`. The functions that it calls must be loaded already."""
    _engine().add_object_file(llvm.ObjectFileRef.from_data(code))
    _engine().finalize_object()
    return _engine().get_function_address(symbol)
